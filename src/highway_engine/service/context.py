"""The service, the context of one request to it, and the decorator that guards an operation."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar, cast

from highway_engine.chat.protocol import REGENERATE, RETRY_TURN, USER_MESSAGE
from highway_engine.core.access import ChatPermission, Permission, Token
from highway_engine.core.errors import Unauthenticated
from highway_engine.core.events import LogEvent
from highway_engine.engine import Engine
from highway_engine.service.authorizer import AccessRule, Authorizer, Resource
from highway_engine.service.descriptions import Descriptions
from highway_engine.service.principal import Principal
from highway_engine.service.watcher import EventFilter, IsDisconnected, RunWatcher
from highway_engine.store.log.reader import Position
from highway_engine.store.runs.queries import Run
from highway_engine.store.tenants.tokens import HOW_TO_GET_ONE

_BEGINS_A_TURN = (USER_MESSAGE, REGENERATE, RETRY_TURN)

Operation = TypeVar("Operation", bound=Callable[..., Awaitable[Any]])
TokenCheck: TypeAlias = Callable[[], Awaitable[Token]]
"""Gives the request's token, or raises Unauthenticated if that is no longer good."""


async def _never() -> bool:
    return False


class Service:
    """What all requests to one engine share."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.store = engine.store
        self.authorizer = Authorizer(
            self.store.runs, self.store.shares, engine.settings.requests_per_second
        )
        self.descriptions = Descriptions(engine)
        self.watcher = RunWatcher(engine.store, engine.settings.streams_per_tenant)

    async def authenticate(
        self, token: str, is_disconnected: IsDisconnected = _never
    ) -> "RequestContext":
        """Begin a request. A long wait ends early once `is_disconnected` says so."""
        if not token:
            raise Unauthenticated(
                f"A token is missing. Send it as `Authorization: Bearer TOKEN`. {HOW_TO_GET_ONE}"
            )
        return await self.begin(partial(self.store.tokens.authenticate, token), is_disconnected)

    async def begin(self, check: TokenCheck, is_disconnected: IsDisconnected) -> "RequestContext":
        return RequestContext(self, Principal.of(await check()), check, is_disconnected)

    async def send(
        self, tenant_id: str, run_id: str, message: LogEvent, key: str | None
    ) -> LogEvent:
        """Put a message in a run's inbox. A repeated key returns the first one's event."""
        await self.engine.runtime.check()
        store = self.store
        is_limited = message.name in _BEGINS_A_TURN and await store.limits.limits_users(tenant_id)
        if is_limited and not await store.control.was_sent(run_id, key):
            await store.limits.count((await store.runs.get(tenant_id, run_id)).info, "messages")
        return await store.control.send(tenant_id, run_id, message, key)


class RequestContext:
    """One request by one principal. It counts once, however many operations it calls."""

    def __init__(
        self,
        service: Service,
        principal: Principal,
        check: TokenCheck,
        is_disconnected: IsDisconnected,
    ) -> None:
        self.service = service
        self.engine = service.engine
        self.store = service.store
        self.principal = principal
        self.tenant_id = principal.tenant_id
        self.check_token = check
        self._is_disconnected = is_disconnected
        self._is_counted = False

    async def count(self) -> None:
        if not self._is_counted:
            await self.service.authorizer.count_request(self.tenant_id)
            self._is_counted = True

    def check_permission(self, rule: AccessRule) -> None:
        """It needs no arguments, so a protocol can check this before it reads them."""
        self.service.authorizer.check_permission(self.principal, rule)

    async def authorize(self, rule: AccessRule, run_id: str | None = None) -> None:
        """Check the token, the rate limit, the permission and the scope, in that order."""
        await self.check_token()  # again, since a client can take long to send its arguments
        await self.count()
        self.check_permission(rule)
        if self.principal.is_scoped:
            await self.service.authorizer.check_scope(self.principal, rule, run_id)

    async def wait_for(
        self, after: Position, seconds: float, wanted: EventFilter, *, just_written: bool
    ) -> LogEvent | None:
        """As `RunWatcher.wait_for`, but a token that is revoked meanwhile gets no result."""
        event = await self.service.watcher.wait_for(
            after, seconds, wanted, self._is_disconnected, just_written=just_written
        )
        await self.check_token()
        return event

    async def wait_for_end(self, run: Run, seconds: float, *, just_written: bool = False) -> Run:
        """The run as it is once it has ended, or the time is up."""
        if run.has_ended or not seconds:
            return run
        after = Position(run.info.id, run.last_seq, None)
        final = await self.wait_for(after, seconds, lambda event: False, just_written=just_written)
        if final is None:
            return await self.store.runs.describe(self.tenant_id, run.info.id)
        run.end_with(final)
        return run


def requires(
    permission: Permission | None,
    chat: ChatPermission | None = None,
    *,
    on: Resource = Resource.TENANT,
) -> Callable[[Operation], Operation]:
    """Make a function an operation: it runs only once its `RequestContext` is authorized."""
    rule = AccessRule(permission, chat, on)

    def decorate(operation: Operation) -> Operation:
        @wraps(operation)
        async def guarded(ctx: RequestContext, *args: Any, **kwargs: Any) -> Any:
            await ctx.authorize(rule, args[0] if args else kwargs.get("run_id"))
            return await operation(ctx, *args, **kwargs)

        vars(guarded)["rule"] = rule
        return cast(Operation, guarded)

    return decorate


def rule_of(operation: Callable[..., object]) -> AccessRule:
    return cast(AccessRule, vars(operation)["rule"])
