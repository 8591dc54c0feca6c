"""The ASGI application."""

from itertools import chain
from urllib.parse import unquote

from starlette import routing
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from highway_engine.api import console
from highway_engine.api.cors import Cors, is_preflight, refuse_preflight
from highway_engine.api.mcp.endpoint import McpEndpoint
from highway_engine.api.responses import failure
from highway_engine.api.routes import ROUTES
from highway_engine.api.routing import PREFIX, PathHandler, Route
from highway_engine.api.sign_in import SignIn
from highway_engine.core.errors import EngineError, NotFound
from highway_engine.service.context import Service

USERS = f"{PREFIX}/users/"


class MethodNotAllowed(EngineError):
    code = "method_not_allowed"


def create_app(service: Service, sign_in: SignIn | None = None) -> ASGIApp:
    """A bare router, since Starlette's error middleware would slow every request."""
    by_path: dict[str, dict[str, Route]] = {}
    for route in chain(*ROUTES.values()):
        by_path.setdefault(route.path, {})[route.method] = route
    endpoints = [
        routing.Route(PREFIX + path, PathHandler(service, by_method), methods=list(by_method))
        for path, by_method in by_path.items()
    ]
    mcp = McpEndpoint(service)
    endpoints += [routing.Route(f"{PREFIX}/mcp", mcp), routing.Route("/mcp", mcp)]
    router = routing.Router(
        [*endpoints, routing.Route("/ping", _ping), *console.routes], redirect_slashes=False
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope.setdefault("app", app)  # so the router raises a 404 or 405, and does not send its own
        scope["api_sign_in"] = sign_in
        if USERS in scope["path"]:
            scope["path"] = _with_user_quoted(scope)
        try:
            await router.app(scope, receive, send)
        except HTTPException as error:
            await _error_response(Request(scope), error)(scope, receive, send)

    if origins := service.engine.settings.cors_origins:
        return Cors(app, allow_origins=origins, allow_methods="*", allow_headers="*")
    return app


def _with_user_quoted(scope: Scope) -> str:
    """A user's id may hold a slash, which would lead to another route if it were decoded first."""
    head = scope["path"].partition(USERS)[0]
    raw = scope.get("raw_path", b"").decode(errors="replace")
    user_id, slash, tail = raw.partition(USERS)[2].partition("/")
    return f"{head}{USERS}{user_id}{slash}{unquote(tail)}"


async def _ping(request: Request) -> Response:
    return PlainTextResponse("pong")


def _error_response(request: Request, error: HTTPException) -> Response:
    path = request.url.path
    if is_preflight(request.method, request.headers):  # no origin is listed, so `Cors` is not there
        return refuse_preflight(request.headers)
    if error.status_code == 404:
        return failure(NotFound(f"There is no route {path}. {PREFIX}/openapi.json lists them all."))
    if error.status_code == 405:
        response = failure(MethodNotAllowed(f"{path} does not take {request.method}."))
    else:
        response = PlainTextResponse(error.detail, error.status_code)
    response.headers.update(error.headers or {})
    return response
