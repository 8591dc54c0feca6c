"""Binds an HTTP request to a function, whose signature also yields the OpenAPI document.

A parameter's name says where its value comes from:

    ctx              the RequestContext of the bearer token; without it a route needs no token
    query, request   the query string and the JSON body, converted to the declared types
    document         the JSON body as it was sent
    chat_request     a JSON body that repeats a whole chat: it may be larger, and is decoded lazily
    content          a body of any type, in pieces as it arrives
    idempotency_key  the header X-Idempotency-Key
    service, http    the Service, and Starlette's request
    any other        the part of the path with that name
"""

import logging
from collections.abc import Awaitable, Callable, Collection
from typing import Any, get_type_hints
from urllib.parse import unquote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from highway_engine.api.responses import failure, success
from highway_engine.core.access import TOKEN_PREFIX
from highway_engine.core.errors import EngineError, Forbidden, InvalidInput
from highway_engine.core.limits import MAX_BODY_BYTES, MAX_CHAT_REQUEST_BYTES, check_name
from highway_engine.core.suggestions import did_you_mean
from highway_engine.service.authorizer import AccessRule
from highway_engine.service.context import Operation, RequestContext, Service, rule_of
from highway_engine.service.inputs import check_id, convert, decode_chat_request, parse_json
from highway_engine.service.operations.runs import get_run

logger = logging.getLogger(__name__)

PREFIX = "/api/v1"


class BodyTooLarge(EngineError):
    code = "body_too_large"


class InternalError(EngineError):
    code = "internal_error"


class Route:
    """`handler` is an operation of the service, or a function that `adapts` one to HTTP."""

    def __init__(
        self,
        method: str,
        path: str,
        handler: Callable[..., Awaitable[Any]],
        status: int = 200,
        *other_statuses: int,
    ) -> None:
        self.method = method
        self.path = path
        self.handler = handler
        self.status = status
        self.other_statuses = other_statuses
        self.types = get_type_hints(handler, include_extras=True)
        self.rule = rule_of(handler) if "ctx" in self.types else None


def adapts(operation: Callable[..., object]) -> Callable[[Operation], Operation]:
    """Name the operation that a handler calls, so that its route documents the same rule."""

    def decorate(handler: Operation) -> Operation:
        vars(handler)["rule"] = rule_of(operation)
        return handler

    return decorate


def is_uuid_parameter(name: str) -> bool:
    return name.endswith("_id") and name != "user_id"  # which the tenant chooses


async def read_body(http: Request, limit: int = MAX_BODY_BYTES) -> bytes:
    chunks, size = [], 0
    while (message := await http.receive())["type"] == "http.request":
        chunks.append(chunk := message.get("body", b""))
        if (size := size + len(chunk)) > limit:
            raise BodyTooLarge(f"The request's body is over the limit of {limit:,} bytes.")
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect


class PathHandler:
    """The ASGI application for the routes that share a path."""

    def __init__(self, service: Service, by_method: dict[str, Route]) -> None:
        self._service = service
        self._by_method = by_method

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = "GET" if scope["method"] == "HEAD" else scope["method"]
        route = scope["api_route"] = self._by_method[method]
        http, ctx = Request(scope, receive), None
        try:
            if route.rule:
                ctx = await authenticate(self._service, http)
                await _check_early(ctx, route.rule, http)
            result = await self._call(route, http, ctx)
            response = result if isinstance(result, Response) else success(result, route.status)
        except EngineError as error:
            response = failure(error)
        except ClientDisconnect:
            return
        except Exception:
            logger.exception("%s %s failed", route.method, route.path)
            response = failure(InternalError("The server failed. Its log has the cause."))
        if ctx:
            limit, remaining, resets_at = self._service.authorizer.rate_limit(ctx.tenant_id)
            response.raw_headers += [
                (b"x-ratelimit-limit", b"%d" % limit),
                (b"x-ratelimit-remaining", b"%d" % remaining),
                (b"x-ratelimit-reset", b"%d" % resets_at),
            ]
        await response(scope, receive, send)

    async def _call(self, route: Route, http: Request, ctx: RequestContext | None) -> object:
        types = route.types
        values: dict[str, Any] = {"ctx": ctx, "service": self._service, "http": http}
        for name, text in http.path_params.items():
            if name == "user_id":
                values[name] = check_name("A user's id", unquote(text))
            elif is_uuid_parameter(name):
                values[name] = check_id(name, text)
            else:
                values[name] = convert(text, types[name], name, strict=False)
        try:
            if route.method == "GET" and ctx and http.scope["query_string"]:
                _check_filters(http, types["query"].__struct_fields__ if "query" in types else ())
            if "query" in types:
                given = dict(http.query_params) if http.scope["query_string"] else {}
                values["query"] = convert(given, types["query"], "The query", strict=False)
            if "request" in types:
                values["document"] = parse_json(await read_body(http))
                values["request"] = convert(values["document"], types["request"], "The body")
            if "chat_request" in types:
                body = await read_body(http, MAX_CHAT_REQUEST_BYTES)
                values["chat_request"] = decode_chat_request(body, types["chat_request"])
            if "content" in types:
                values["content"] = http.stream()
            if "idempotency_key" in types:
                key = http.headers.get("x-idempotency-key")
                values["idempotency_key"] = check_name("X-Idempotency-Key", key) if key else None
            return await route.handler(**{name: values[name] for name in types if name != "return"})
        except (InvalidInput, BodyTooLarge):
            if ctx and route.rule:  # a 401, 403 or 404 takes precedence over bad input
                await ctx.authorize(route.rule, values.get("run_id"))
            raise


async def _check_early(ctx: RequestContext, rule: AccessRule, http: Request) -> None:
    """Check the rate and the permission before the body is read."""
    await ctx.count()
    try:
        ctx.check_permission(rule)
    except Forbidden:  # to a user, another's run does not exist, whatever they ask of it
        if ctx.principal.user_id and (run_id := http.path_params.get("run_id")):
            await ctx.authorize(rule_of(get_run), check_id("run_id", run_id))
        raise


def authenticate(service: Service, http: Request) -> Awaitable[RequestContext]:
    """By the bearer token or, if that is none of the engine's, by the application's sign-in."""
    scheme, _, token = http.headers.get("authorization", "").partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    if (sign_in := http.scope.get("api_sign_in")) and not token.startswith(TOKEN_PREFIX):
        return service.begin(sign_in.check_for(http), http.is_disconnected)
    return service.authenticate(token, http.is_disconnected)


def api_path(http: Request) -> str:
    """Where the API is, under an application that has mounted it too."""
    return f"{http.scope.get('root_path', '')}{PREFIX}"


def _check_filters(http: Request, known: Collection[str]) -> None:
    """A filter that was ignored would show more than was asked for."""
    for name in http.query_params:
        if name not in known and name != "_":  # which some libraries add, to get past caches
            hint = did_you_mean(name, known) or f" It takes {', '.join(known) or 'none'}."
            raise InvalidInput(f"This route has no parameter {name!r:.80}.{hint}")
        if len(http.query_params.getlist(name)) > 1:
            raise InvalidInput(f"The parameter '{name}' is given more than once.")
