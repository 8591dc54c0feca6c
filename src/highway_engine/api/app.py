"""The ASGI application."""

from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from highway_engine.api import console, routes  # noqa: F401 (importing registers the routes)
from highway_engine.api.responses import failure
from highway_engine.api.routing import PREFIX, Api, Endpoint, Operation, operations
from highway_engine.core.errors import EngineError, NotFound


class MethodNotAllowed(EngineError):
    code = "method_not_allowed"


def create_app(api: Api) -> ASGIApp:
    """A bare router, since Starlette's layers for errors would cost every request time."""
    by_path: dict[str, dict[str, Operation]] = {}
    for operation in operations:
        by_path.setdefault(operation.path, {})[operation.method] = operation
    endpoints = [
        Route(PREFIX + path, Endpoint(api, by_method), methods=list(by_method))
        for path, by_method in by_path.items()
    ]
    router = Router([*endpoints, Route("/ping", _ping), *console.routes], redirect_slashes=False)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = app  # with this, the router raises its refusals and does not send them
        try:
            await router.app(scope, receive, send)
        except HTTPException as error:
            await _refusal(Request(scope), error)(scope, receive, send)

    if origins := api.engine.settings.cors_origins.replace(",", " ").split():
        return CORSMiddleware(app, allow_origins=origins, allow_methods="*", allow_headers="*")
    return app


async def _ping(request: Request) -> Response:
    return PlainTextResponse("pong")


def _refusal(request: Request, error: HTTPException) -> Response:
    path = request.url.path
    if error.status_code == 404:
        return failure(NotFound(f"There is no route {path}. {PREFIX}/openapi.json lists them all."))
    if error.status_code == 405:
        response = failure(MethodNotAllowed(f"{path} does not take {request.method}."))
    else:
        response = PlainTextResponse(error.detail, error.status_code)
    response.headers.update(error.headers or {})
    return response
