"""Routes are plain functions. Their signatures drive parsing, checking and the OpenAPI document.

    @route("POST", "/workflows/{run_id}/signals", Permission.SIGNAL_WORKFLOWS)
    async def send_signal(call: Call, run_id: str, body: Signal) -> Queued: ...

`body` and `query` are converted to their declared types, and so is each part of the path.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar, get_type_hints

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from highway_engine.api.bodies import convert, parse_json, read_bytes
from highway_engine.api.gate import Gate
from highway_engine.api.responses import failure, success
from highway_engine.api.watching import Watching
from highway_engine.core.access import ChatPermission, Permission, Token
from highway_engine.core.errors import EngineError, InvalidInput
from highway_engine.core.events import LogEvent
from highway_engine.core.limits import check_name
from highway_engine.core.runs import is_uuid
from highway_engine.core.values import Json
from highway_engine.engine import Engine
from highway_engine.store.log.reader import Position

logger = logging.getLogger(__name__)

PREFIX = "/api/v1"

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class InternalError(EngineError):
    code = "internal_error"


class Api:
    """What all of a process's requests share."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.gate = Gate(engine)
        self.watching = Watching(engine.store, engine.settings.streams_per_tenant)


class Call:
    """One request. `token` and `tenant_id` are set on every route that needs a permission."""

    token: Token
    tenant_id = ""
    document: Json
    """The body as it was sent, on routes that take one."""

    def __init__(self, api: Api, request: Request, status: int) -> None:
        self.status = status
        self.request = request
        self.authorization = request.headers.get("authorization", "")
        self.engine = api.engine
        self.store = api.engine.store
        self.gate = api.gate
        self.watching = api.watching

    @property
    def idempotency_key(self) -> str | None:
        key = self.request.headers.get("x-idempotency-key")
        return check_name("X-Idempotency-Key", key) if key else None

    def may(self, permission: Permission) -> bool:
        """False for a token that was let in by a route's `in_chat` permission alone."""
        return permission in self.token.permissions

    async def wait_for(
        self,
        run_id: str,
        after: int,
        seconds: float,
        wanted: Callable[[LogEvent], bool] = lambda event: False,
        *,
        fresh: bool,
        after_at: datetime | None = None,
    ) -> LogEvent | None:
        """`Watching.first`, for a client that is still there and whose token is still good."""
        position, has_left = Position(run_id, after, after_at), self.request.is_disconnected
        event = await self.watching.first(position, seconds, wanted, has_left, fresh=fresh)
        await self.gate.identify(self.authorization)
        return event


@dataclass
class Operation:
    method: str
    path: str
    permission: Permission | None
    handler: Callable[..., Awaitable[Any]]
    status: int = 200
    checks_scope: bool = False
    """The handler itself confines a token that is limited to one run."""
    in_chat: ChatPermission | None = None
    """This lets a token in too. The handler must hold such a token to the conversation."""
    types: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.types = get_type_hints(self.handler, include_extras=True)


operations: list[Operation] = []


def route(
    method: str,
    path: str,
    permission: Permission | None,
    *,
    status: int = 200,
    checks_scope: bool = False,
    in_chat: ChatPermission | None = None,
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        operations.append(
            Operation(method, path, permission, handler, status, checks_scope, in_chat)
        )
        return handler

    return register


def check_id(what: str, text: str) -> str:
    if not is_uuid(text):
        raise InvalidInput(f"{what} must be a UUID, not {text!r:.80}.")
    return text.lower()


class Endpoint:
    """The ASGI face of the operations that share a path."""

    def __init__(self, api: Api, by_method: dict[str, Operation]) -> None:
        self._api = api
        self._by_method = by_method

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        operation = scope["operation"] = self._by_method[method]
        call = Call(self._api, Request(scope, receive), operation.status)
        try:
            response = await self._answer(operation, call)
        except EngineError as error:
            response = failure(error)
        except ClientDisconnect:
            return
        except Exception:
            logger.exception("%s %s failed", operation.method, operation.path)
            response = failure(InternalError("The server failed. Its log has the cause."))
        if call.tenant_id:
            response.raw_headers += call.gate.rate_headers(call.tenant_id)
        await response(scope, receive, send)

    async def _answer(self, operation: Operation, call: Call) -> Response:
        if operation.permission:
            call.token = await call.gate.identify(call.authorization)
            call.tenant_id = call.token.tenant_id
            call.gate.admit(call.token, operation.permission, operation.in_chat)
        request, types = call.request, operation.types
        arguments = {
            name: check_id(name, text)
            if name.endswith("_id")
            else convert(text, types[name], name, strict=False)
            for name, text in request.path_params.items()
        }
        if operation.permission and call.token.run_id and not operation.checks_scope:
            await call.gate.check_scope(
                call.token, arguments.get("run_id"), children=call.may(operation.permission)
            )
        if "query" in types:
            given = dict(request.query_params) if request.scope["query_string"] else {}
            arguments["query"] = convert(given, types["query"], "The query", strict=False)
        if "body" in types:
            call.document = parse_json(await read_bytes(request))
            if operation.permission:  # a body may be held back until after a revocation
                await call.gate.identify(call.authorization)
            arguments["body"] = convert(call.document, types["body"], "The body")
        result = await operation.handler(call, **arguments)
        return result if isinstance(result, Response) else success(result, call.status)
