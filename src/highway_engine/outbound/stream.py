"""A connection for httpcore, straight on an asyncio transport.

A model sends each token on its own. httpcore's own stream pays for each read with a cancel scope,
a timer and two changes of the poll set, which is a third of the cost of reading one.
"""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ssl import SSLContext
from typing import Any, cast

import httpcore2

_BUFFER_BYTES = 256 * 1024


class Stream(asyncio.Protocol, httpcore2.AsyncNetworkStream):
    _transport: asyncio.Transport

    def __init__(self, socket: asyncio.Transport | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        # Reading pauses beneath TLS, since uvloop drops what paused TLS has when the server closes.
        self._socket = socket
        self._buffer = b""
        self._is_full = False
        self._is_held = False
        self._is_closed = False
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        deadline = None if timeout is None else self._loop.time() + timeout
        while not (self._buffer or self._is_closed):
            if deadline is not None:
                if self._loop.time() >= deadline:
                    if self._is_held:  # the silence may be ours
                        return await self.read(max_bytes, timeout)
                    raise httpcore2.ReadTimeout
                if deadline < self._timer_at:  # or else an earlier read's timer wakes this one
                    self._set_timer(deadline)
            self._waiter = self._loop.create_future()
            await self._waiter
        if self._error and not self._buffer:
            raise httpcore2.ReadError(str(self._error)) from self._error
        data, self._buffer = self._buffer[:max_bytes], self._buffer[max_bytes:]
        if self._is_full and not self._buffer:
            self._set_reading(is_full=False, is_held=self._is_held)
        return data

    def hold(self, is_held: bool) -> None:
        """Leave what arrives in the kernel, or go on reading. Implements `pacing.Source`."""
        self._set_reading(is_full=self._is_full, is_held=is_held)

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """A request is in memory anyway, so it is queued whole. A stall shows in the next read."""
        if self._transport.is_closing():
            raise httpcore2.WriteError("the connection is closed")
        self._transport.write(buffer)

    async def start_tls(
        self,
        ssl_context: SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> "Stream":
        # A new stream, so that nothing sent in the clear is taken for the server's answer.
        secured = Stream(self._socket)
        try:
            async with _connecting(timeout):
                transport = await self._loop.start_tls(
                    self._transport, secured, ssl_context, server_hostname=server_hostname
                )
        except BaseException:
            await self.aclose()
            raise
        secured.connection_made(cast(asyncio.Transport, transport))
        return secured

    async def aclose(self) -> None:
        self._transport.abort()
        if self._timer:
            self._timer.cancel()

    def get_extra_info(self, info: str) -> Any:
        if info == "is_readable":
            return self._is_closed or bool(self._buffer)
        return self._transport.get_extra_info(info)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._socket = self._socket or self._transport

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        if len(self._buffer) > _BUFFER_BYTES:
            self._set_reading(is_full=True, is_held=self._is_held)
        self._wake()

    def eof_received(self) -> None:
        self.connection_lost(None)  # which would otherwise wait until all is written

    def connection_lost(self, error: Exception | None) -> None:
        self._is_closed, self._error = True, error
        self._wake()

    def _set_reading(self, *, is_full: bool, is_held: bool) -> None:
        was_paused = self._is_full or self._is_held
        self._is_full, self._is_held = is_full, is_held
        assert self._socket
        if was_paused == (is_full or is_held) or self._is_closed or self._socket.is_closing():
            return
        if was_paused:
            self._socket.resume_reading()
        else:
            self._socket.pause_reading()

    def _set_timer(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = self._loop.call_at(deadline, self._on_timer), deadline

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


async def connect(address: str, port: int, timeout: float | None) -> Stream:
    async with _connecting(timeout):
        return (await asyncio.get_running_loop().create_connection(Stream, address, port))[1]


@asynccontextmanager
async def _connecting(timeout: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        raise httpcore2.ConnectTimeout from None
    except OSError as error:  # TLS errors too
        raise httpcore2.ConnectError(str(error)) from error
