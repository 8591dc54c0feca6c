"""Decides whether a principal may call an operation: its rate, permission and scope."""

import time
from enum import Enum, auto

import msgspec

from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Forbidden, LimitExceeded
from highway_engine.service.principal import Principal
from highway_engine.store.runs.queries import Runs, no_such_run


class Resource(Enum):
    """What an operation acts on, which decides whether a run token can reach it."""

    TENANT = auto()
    """Anything of the tenant's. A run token is refused."""
    RUN = auto()
    """The run that the first argument, `run_id`, names. It must be in a run token's scope."""
    APPROVAL = auto()
    """Approvals, which the operation must look up within a run token's scope."""


class AccessRule(msgspec.Struct, frozen=True):
    permission: Permission
    chat_permission: ChatPermission | None = None
    """This is accepted too. The operation must then limit the principal to the conversation."""
    resource: Resource = Resource.TENANT


class Authorizer:
    def __init__(self, runs: Runs, requests_per_second: int) -> None:
        self._runs = runs
        self._per_second = requests_per_second
        self._second = 0
        self._requests: dict[str, int] = {}

    def count_request(self, tenant_id: str) -> None:
        if (second := int(time.time())) != self._second:
            self._second, self._requests = second, {}
        self._requests[tenant_id] = count = self._requests.get(tenant_id, 0) + 1
        if count > self._per_second:
            raise LimitExceeded(
                f"Tenant '{tenant_id}' is over the limit of {self._per_second:,} requests a second."
            )

    def rate_limit(self, tenant_id: str) -> tuple[int, int, int]:
        """The limit, the requests that remain in this second, and the Unix time of the next."""
        remaining = max(self._per_second - self._requests.get(tenant_id, 0), 0)
        return self._per_second, remaining, self._second + 1

    def check_permission(self, principal: Principal, rule: AccessRule) -> None:
        held = principal.permissions
        if rule.permission not in held and rule.chat_permission not in held:
            raise Forbidden(f"The token lacks the permission '{rule.permission}'.")

    async def check_scope(self, principal: Principal, rule: AccessRule, run_id: str | None) -> None:
        """A run token reaches its run, and with more than a chat permission its descendants."""
        if principal.run_id is None or rule.resource is Resource.APPROVAL:
            return
        if rule.resource is Resource.TENANT or run_id is None:
            raise Forbidden(f"The token is good only for run {principal.run_id}.")
        if run_id != principal.run_id:
            run = await self._runs.get(principal.tenant_id, run_id)
            if not principal.may(rule.permission) or run.info.root_id != principal.run_id:
                raise no_such_run(run_id)
