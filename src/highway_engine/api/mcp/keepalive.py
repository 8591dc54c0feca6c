"""Keeps a long call's connection busy.

A token reaches the Python SDK through an HTTP client of the caller's own, which by default gives up
after five silent seconds. The SDK's server is silent for fifteen, and has no setting for it.
"""

import asyncio

from starlette.datastructures import Headers
from starlette.types import Message, Send

from highway_engine.api.sse import HEARTBEAT, STREAM_HEADERS

INTERVAL_SECONDS = 2


class KeepAlive:
    """Wraps `send`. If it has had to open a stream, a JSON response becomes that stream's event."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._sending = asyncio.Lock()
        self._has_started = False
        self._wraps_json = False

    async def send(self, message: Message) -> None:
        async with self._sending:
            if message["type"] == "http.response.start":
                if self._has_started:
                    content_type = Headers(raw=message["headers"]).get("content-type", "")
                    self._wraps_json = not content_type.startswith("text/event-stream")
                    return
                self._has_started = True
            elif self._wraps_json:
                message = {**message, "body": b"event: message\ndata: %b\n\n" % message["body"]}
            await self._send(message)

    async def beat(self) -> None:
        """Send heartbeats until cancelled."""
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            if not self._has_started:
                start = {"type": "http.response.start", "status": 200}
                await self.send(start | {"headers": list(STREAM_HEADERS)})
            await self.send({"type": "http.response.body", "body": HEARTBEAT, "more_body": True})
