"""Server-sent events."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from highway_engine.api.responses import failure
from highway_engine.core.errors import EngineError, LimitExceeded
from highway_engine.service.context import RequestContext

HEARTBEAT = b": heartbeat\n\n"

STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class EventStream(Response):
    """Sends frames until they end, the client leaves, or the service raises an error."""

    def __init__(self, ctx: RequestContext, frames: AsyncGenerator[bytes, None]) -> None:
        self._ctx = ctx
        self._frames = frames
        self._is_abandoned = False
        self.raw_headers = list(STREAM_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with self._ctx.service.watcher.open_stream(self._ctx.tenant_id):
                headers = self.raw_headers
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                sending = asyncio.create_task(self._send_frames(send))
                try:
                    # The server also reports a disconnect once the response is complete.
                    while (await receive())["type"] != "http.disconnect":
                        pass
                finally:
                    self._is_abandoned = True
                    sending.cancel()
        except LimitExceeded as error:
            await failure(error)(scope, receive, send)

    async def _send_frames(self, send: Send) -> None:
        try:
            await send({"type": "http.response.body", "body": b": open\n\n", "more_body": True})
            with suppress(EngineError):  # the client gets the error when it reconnects
                async with aclosing(self._frames) as frames:
                    async for frame in frames:
                        await send({"type": "http.response.body", "body": frame, "more_body": True})
        finally:
            if not self._is_abandoned:  # an application's middleware may refuse a late send
                await send({"type": "http.response.body"})
