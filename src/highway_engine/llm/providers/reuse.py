"""Keeps a connection to the operator's model server open for a moment, for the call that follows.

A model is often asked again as soon as a tool has answered, and a busy worker always has a next
call. One httpx pool would do this too, but its work for a request grows with its connections.
"""

import asyncio
from contextvars import Context
from typing import TypeAlias

import httpx2

from highway_engine.outbound import Connection

# A connection idles for twice this at most. Few servers close one so soon.
_SWEEP_SECONDS = 0.5

_Server: TypeAlias = tuple[asyncio.AbstractEventLoop, str, bytes]

_idle: dict[_Server, "_IdleConnections"] = {}


class ReusingTransport(httpx2.AsyncBaseTransport):
    """For one request. Closing it leaves its connection for the next."""

    def __init__(self, url: httpx2.URL) -> None:
        self._server = asyncio.get_running_loop(), url.scheme, url.netloc
        idle = _idle.get(self._server)
        self._connection = (idle and idle.take()) or Connection()
        self._is_closed = False

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._connection.handle_async_request(request)

    async def aclose(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            if self._server not in _idle:
                _idle[self._server] = _IdleConnections(self._server)
            _idle[self._server].recent.append(self._connection)


class _IdleConnections:
    def __init__(self, server: _Server) -> None:
        self.recent: list[Connection] = []
        self._older: list[Connection] = []
        self._sweeper = asyncio.create_task(self._sweep(server), context=Context())

    def take(self) -> Connection | None:
        connections = self.recent or self._older
        return connections.pop() if connections else None

    async def _sweep(self, server: _Server) -> None:
        try:
            while self.recent or self._older:
                await asyncio.sleep(_SWEEP_SECONDS)
                expired, self._older, self.recent = self._older, self.recent, []
                for connection in expired:
                    await connection.aclose()
        finally:  # also when the loop ends
            del _idle[server]
            for connection in (*self._older, *self.recent):
                await connection.aclose()
