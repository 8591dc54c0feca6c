"""Who is making a request."""

from collections.abc import Collection
from typing import Self

import msgspec

from highway_engine.core.access import ChatPermission, Permission, Token


class Principal(msgspec.Struct, frozen=True, gc=False):
    tenant_id: str
    actor: str
    """The name under which the log records its actions."""
    permissions: Collection[str]
    run_id: str | None = None
    """Its scope: with a run token, the only run that it can reach, apart from descendants."""

    @classmethod
    def of(cls, token: Token) -> Self:
        # A run token has its issuer's email address, but somebody else uses it.
        actor = f"run-token:{token.id}" if token.run_id else token.email
        return cls(token.tenant_id, actor, token.permissions, token.run_id)

    def may(self, permission: Permission) -> bool:
        """False if it has only the chat permission that is part of this one."""
        return permission in self.permissions

    def can_grant(self, permission: Permission | ChatPermission) -> bool:
        wider = permission.part_of if isinstance(permission, ChatPermission) else permission
        return self.may(wider)
