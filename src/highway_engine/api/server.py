"""Serves the API on a socket for as long as a block lasts."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from highway_engine.api.app import create_app
from highway_engine.api.ports import BACKLOG
from highway_engine.api.protocol import HttpProtocol
from highway_engine.engine import Engine
from highway_engine.service.context import Service


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the caller decides in which order things stop


@asynccontextmanager
async def serving(
    engine: Engine, listener: socket.socket, wrap: Callable[[ASGIApp], ASGIApp] | None = None
) -> AsyncIterator[None]:
    service = Service(engine)
    app = create_app(service)
    async with serving_app(wrap(app) if wrap else app, listener):
        try:
            yield
        finally:
            service.watcher.close()


@asynccontextmanager
async def serving_app(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    server = _Server(
        uvicorn.Config(
            app,
            http=HttpProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=BACKLOG,
            timeout_keep_alive=75,  # longer than load balancers keep a connection
            timeout_graceful_shutdown=5,
        )
    )
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task
