"""Who is making a request."""

from collections.abc import Collection
from typing import Self

import msgspec

from highway_engine.core.access import ChatPermission, Permission, Token
from highway_engine.core.errors import Forbidden
from highway_engine.core.runs import Identity, RunInfo
from highway_engine.core.values import JsonObject


class Principal(msgspec.Struct, frozen=True, gc=False):
    tenant_id: str
    actor: str
    """The name under which the log records its actions."""
    permissions: Collection[str]
    run_id: str | None = None
    """Its scope: with a run token, the only run that it can reach, apart from descendants."""
    roles: Collection[str] = ()
    user_id: str | None = None
    """Its scope: with a user's token, it can reach only this user's top-level runs."""
    workflows: Collection[str] = ()
    """Those that a user's token may start."""
    context: JsonObject | None = None
    """What a user's token gives to the runs that it starts."""

    @classmethod
    def of(cls, token: Token) -> Self:
        # Run tokens and users' tokens have their issuer's email address, but others use them.
        actor = token.email
        if token.user_id:
            actor = f"user:{token.user_id}"
        elif token.run_id:
            actor = f"run-token:{token.id}"
        user = token.user_id, token.workflows, token.context
        return cls(token.tenant_id, actor, token.permissions, token.run_id, token.roles, *user)

    @property
    def is_scoped(self) -> bool:
        return bool(self.run_id or self.user_id)

    def may(self, permission: Permission) -> bool:
        """False if it has only the chat permission that is part of this one."""
        return permission in self.permissions

    def can_grant(self, permission: Permission | ChatPermission) -> bool:
        wider = permission.part_of if isinstance(permission, ChatPermission) else permission
        return self.may(wider)

    def owns(self, run: RunInfo) -> bool:
        """Whether this is the very run of a run token, or a conversation of a token's user."""
        if self.user_id:
            return run.user_id == self.user_id and run.parent_id is None
        return run.id == self.run_id

    def may_start(self, workflow_name: str | None) -> bool:
        return not self.user_id or workflow_name in self.workflows

    def user_meant(self, user_id: str | None) -> str | None:
        """The user whom a request names. A user's token means its own, and may name no other."""
        if self.user_id and user_id not in (None, self.user_id):
            raise Forbidden("A user's token acts only as its own user. Leave out `user_id`.")
        return self.user_id or user_id

    def identity_for(
        self,
        workflow_name: str | None,
        user_id: str | None = None,
        context: JsonObject | None = None,
    ) -> Identity:
        """Whom a run that it starts is for. Raises Forbidden if it may not start such a run."""
        if not self.may_start(workflow_name):
            names = ", ".join(self.workflows) or "none"
            raise Forbidden(f"The token starts only these workflows, by name alone: {names}.")
        if self.user_id and context is not None:
            raise Forbidden("A user's token has its own context. Leave out `context`.")
        return Identity.of(self.user_meant(user_id), self.context or context)
