"""A second port, for probes and Prometheus. A worker that serves no API has it too."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from highway_engine.api.server import serving_app
from highway_engine.core.errors import Unavailable
from highway_engine.engine import Engine
from highway_engine.telemetry.metrics import Metrics
from highway_engine.telemetry.observing import observing

READY_SECONDS = 3


@asynccontextmanager
async def monitoring(
    engine: Engine, listener: socket.socket, is_stopping: Callable[[], bool]
) -> AsyncIterator[Callable[[ASGIApp], ASGIApp]]:
    """Serve the port until the block ends. Yields a wrapper that times the API's requests."""
    metrics = Metrics(engine.store, engine.hanging_threads)
    app = _create_app(engine, metrics, is_stopping)
    async with observing(engine.store, engine.context, metrics), serving_app(app, listener):
        yield partial(_timed, metrics)


def _create_app(engine: Engine, metrics: Metrics, is_stopping: Callable[[], bool]) -> Starlette:
    async def live(request: Request) -> Response:
        """This shows that the event loop is responsive. It needs no database."""
        return PlainTextResponse("alive")

    async def ready(request: Request) -> Response:
        if is_stopping():
            return PlainTextResponse("stopping", 503)
        try:
            async with asyncio.timeout(READY_SECONDS):
                await engine.store.watchdog.check()
                await engine.runtime.check()
        except (Unavailable, TimeoutError):
            return PlainTextResponse("the database takes no writes, or the runtime is away", 503)
        return PlainTextResponse("ready")

    async def scrape(request: Request) -> Response:
        """A supervisor asks for the two parts separately, with `?of=process` or `?of=database`."""
        part = request.query_params.get("of")
        text = b"" if part == "database" else metrics.of_process()
        text += b"" if part == "process" else await metrics.of_database()
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    return Starlette(
        routes=[Route("/livez", live), Route("/readyz", ready), Route("/metrics", scrape)]
    )


def _timed(metrics: Metrics, app: ASGIApp) -> ASGIApp:
    async def timed_app(scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def note(message: Message) -> None:
            # Only known routes and methods, or a client could create any number of labels.
            if "status" in message and (route := scope.get("api_route")):
                seconds = time.monotonic() - began
                metrics.on_request(route.method, route.path, message["status"], seconds)
            await send(message)

        await app(scope, receive, note)

    return timed_app
