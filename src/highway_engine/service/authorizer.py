"""Decides whether a principal may call an operation: its rate, permission and scope."""

from enum import Enum, auto
from functools import partial
from uuid import UUID

import msgspec
from async_lru import alru_cache

from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import Forbidden, LimitExceeded
from highway_engine.core.quota import RateGate
from highway_engine.core.runs import Identity, RunInfo
from highway_engine.service.principal import Principal
from highway_engine.store.coordination.shares import Shares
from highway_engine.store.runs.queries import Runs, no_such_run

_CACHED_RUNS = 20_000


class Resource(Enum):
    """What an operation acts on, which decides whether a run token or a user's can reach it."""

    TENANT = auto()
    """Anything of the tenant's. Both are refused."""
    USER = auto()
    """What belongs to users. A run token is refused; the operation confines a user's token."""
    RUN = auto()
    """The run that the first argument, `run_id`, names. It must be in the token's scope."""
    APPROVAL = auto()
    """Approvals, which the operation must look up within the token's scope."""
    FILE = auto()
    """Files, which the operation must look up in the same way."""


class AccessRule(msgspec.Struct, frozen=True):
    permission: Permission | None
    """None accepts any token."""
    chat_permission: ChatPermission | None = None
    """This is accepted too. The operation must then limit the principal to the conversation."""
    resource: Resource = Resource.TENANT


class Authorizer:
    def __init__(self, runs: Runs, shares: Shares, requests_per_second: int) -> None:
        self._runs = runs
        self._per_second = requests_per_second
        self._requests_of = partial(shares.quota, RateGate, requests_per_second, "requests")
        self._cached_run = alru_cache(maxsize=_CACHED_RUNS)(self._read_run)

    async def count_request(self, tenant_id: str) -> None:
        if not await self._requests_of(tenant_id).enter():
            raise LimitExceeded(
                f"Tenant '{tenant_id}' is over the limit of {self._per_second:,} requests a second."
            )

    def rate_limit(self, tenant_id: str) -> tuple[int, int, int]:
        """The limit, the requests that remain in this second, and the Unix time of the next."""
        requests = self._requests_of(tenant_id)
        return self._per_second, requests.remaining, requests.second + 1

    def check_permission(self, principal: Principal, rule: AccessRule) -> None:
        held = principal.permissions
        if rule.permission and rule.permission not in held and rule.chat_permission not in held:
            raise Forbidden(f"The token lacks the permission '{rule.permission}'.")

    async def check_scope(self, principal: Principal, rule: AccessRule, run_id: str | None) -> None:
        """For a principal that `is_scoped`. With more than a chat permission, children count."""
        if rule.resource is Resource.RUN and run_id is not None:
            if run_id != principal.run_id:
                # Only an id that comes from a key can pass to another run, after a deletion.
                read = self._cached_run if UUID(run_id).version == 4 else self._read_run
                run = await read(principal.tenant_id, run_id)
                is_descendant = principal.run_id and run.root_id == principal.run_id
                has_full_permission = rule.permission in principal.permissions
                if not (principal.owns(run) or (is_descendant and has_full_permission)):
                    raise no_such_run(run_id)
        elif rule.resource not in (Resource.APPROVAL, Resource.FILE):
            if principal.run_id:
                raise Forbidden(f"The token is good only for run {principal.run_id}.")
            if rule.resource is not Resource.USER:
                raise Forbidden("The token is good only for its user's conversations.")

    async def _read_run(self, tenant_id: str, run_id: str) -> RunInfo:
        run = (await self._runs.get(tenant_id, run_id)).info
        return msgspec.structs.replace(run, identity=Identity(run.user_id))  # without its context
