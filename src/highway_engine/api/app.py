"""The ASGI application."""

from itertools import chain

from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from highway_engine.api import console
from highway_engine.api.responses import failure
from highway_engine.api.routes import ROUTES
from highway_engine.api.routing import PREFIX, Endpoint, Route
from highway_engine.core.errors import EngineError, NotFound
from highway_engine.service.context import Service


class MethodNotAllowed(EngineError):
    code = "method_not_allowed"


def create_app(service: Service) -> Starlette:
    by_path: dict[str, dict[str, Route]] = {}
    for route in chain(*ROUTES.values()):
        by_path.setdefault(route.path, {})[route.method] = route
    endpoints = [
        routing.Route(PREFIX + path, Endpoint(service, by_method), methods=list(by_method))
        for path, by_method in by_path.items()
    ]
    origins = service.engine.settings.cors_origins
    cors = Middleware(CORSMiddleware, allow_origins=origins, allow_methods="*", allow_headers="*")
    app = Starlette(
        routes=[*endpoints, routing.Route("/ping", _ping), *console.routes],
        middleware=[cors] if origins else [],
        exception_handlers={404: _no_route, 405: _wrong_method},
    )
    app.router.redirect_slashes = False
    return app


async def _ping(request: Request) -> Response:
    return PlainTextResponse("pong")


async def _no_route(request: Request, error: Exception) -> Response:
    return failure(
        NotFound(f"There is no route {request.url.path}. {PREFIX}/openapi.json lists them all.")
    )


async def _wrong_method(request: Request, error: Exception) -> Response:
    response = failure(MethodNotAllowed(f"{request.url.path} does not take {request.method}."))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response
