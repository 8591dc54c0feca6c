"""One HTTP/1.1 connection to a server of the operator's, for responses that come in many chunks.

A model sends each token as a chunk. httpcore hands each up on its own, through a parser written in
Python, which costs more than all else that the engine does with a token. Here llhttp parses
whatever has arrived, and the chunks go up as one.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from http import HTTPStatus

import h11
import httpcore2
import httptools
import httpx2

from highway_engine.outbound.stream import Stream
from highway_engine.outbound.transport import connect_unguarded

_READ_BYTES = 64 * 1024
_MAX_BYTES_WITHOUT_BODY = 256 * 1024


class Connection(httpx2.AsyncBaseTransport):
    """For one request at a time, to one server. It connects anew unless the last left it open."""

    def __init__(self) -> None:
        self._last: _Response | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with _httpx_errors():
            if self._last and self._last.leaves_stream_usable:
                try:
                    return await self._send(self._last.stream, request)
                except (httpx2.RemoteProtocolError, httpcore2.ReadError):
                    pass  # the server has closed it just as the request left
            await self.aclose()
            stream = await connect_unguarded(request.url, _timeout(request, "connect"))
            return await self._send(stream, request)

    async def aclose(self) -> None:
        last, self._last = self._last, None
        if last:
            await last.stream.aclose()

    async def _send(self, stream: Stream, request: httpx2.Request) -> httpx2.Response:
        self._last = response = _Response(stream, _timeout(request, "read"))
        try:
            await _write(stream, request)
            return await response.read_head()
        except BaseException:
            await self.aclose()
            raise


async def _write(stream: Stream, request: httpx2.Request) -> None:
    assert isinstance(request.stream, httpx2.AsyncByteStream)
    frame = h11.Connection(h11.CLIENT).send
    try:
        method, target, headers = request.method, request.url.raw_path, request.headers.raw
        head = frame(h11.Request(method=method, target=target, headers=headers))
        async for data in request.stream:
            await stream.write(head + frame(h11.Data(data)))
            head = b""
        await stream.write(head + frame(h11.EndOfMessage()))
    except h11.LocalProtocolError as error:
        raise httpx2.LocalProtocolError(str(error)) from error
    except httpcore2.WriteError:
        pass  # a server may answer, and close, before it has read all of a request


class _Response(httpx2.AsyncByteStream):
    """Reads one response, and is its body. The parser calls the `on_` methods."""

    def __init__(self, stream: Stream, timeout: float | None) -> None:
        self.stream, self._timeout = stream, timeout
        self._headers: list[tuple[bytes, bytes]] = []
        self._head: httpx2.Response | None = None
        self._chunks: list[bytes] = []
        self._bytes_without_body = 0
        self._is_complete = self._keeps_alive = False
        self.on_body = self._chunks.append
        self._parser = httptools.HttpResponseParser(self)
        # As httpcore does, take bare line feeds, and let chunks override a length.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True, lenient_optional_cr_before_lf=True
        )

    @property
    def leaves_stream_usable(self) -> bool:
        return self._keeps_alive and not self.stream.get_extra_info("is_readable")

    async def read_head(self) -> httpx2.Response:
        while self._head is None:
            if not await self._read():
                raise httpx2.RemoteProtocolError("The server disconnected without a response.")
        return self._head

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _httpx_errors():
            while self._chunks or not self._is_complete:
                if self._chunks:
                    data, self._bytes_without_body = b"".join(self._chunks), 0
                    self._chunks.clear()
                    yield data
                elif not await self._read():
                    if self._states_its_end():
                        raise httpx2.RemoteProtocolError("The server disconnected mid-response.")
                    return

    async def aclose(self) -> None:
        if not self._keeps_alive:
            await self.stream.aclose()

    def on_message_begin(self) -> None:
        if self._head:  # or its body would be taken for more of the first's
            raise httpx2.RemoteProtocolError("The server sent a second response.")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        headers, self._headers = self._headers, []
        if (status := self._parser.get_status_code()) >= HTTPStatus.OK:
            extensions = {"network_stream": self.stream}
            self._head = httpx2.Response(
                status, headers=headers, stream=self, extensions=extensions
            )

    def on_message_complete(self) -> None:
        if self._head:  # and not an interim response, such as 100 Continue
            self._is_complete, self._keeps_alive = True, self._parser.should_keep_alive()

    async def _read(self) -> bool:
        """Parse what comes next. False if the server has closed the connection."""
        if self._bytes_without_body > _MAX_BYTES_WITHOUT_BODY:
            raise httpx2.RemoteProtocolError("The response's headers are too long.")
        data = await self.stream.read(_READ_BYTES, self._timeout)
        self._bytes_without_body += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._keeps_alive = False
            if not self._is_complete:  # what follows a whole response spoils only the connection
                raise httpx2.RemoteProtocolError(f"The response is malformed: {error}") from error
        return bool(data)

    def _states_its_end(self) -> bool:
        assert self._head
        return "content-length" in self._head.headers or "transfer-encoding" in self._head.headers


def _timeout(request: httpx2.Request, kind: str) -> float | None:
    seconds: float | None = request.extensions.get("timeout", {}).get(kind)
    return seconds


@contextmanager
def _httpx_errors() -> Iterator[None]:
    """A `Stream` raises httpcore's errors, which httpx has under the same names."""
    try:
        yield
    except (httpcore2.NetworkError, httpcore2.TimeoutException) as error:
        raise getattr(httpx2, type(error).__name__)(str(error)) from error
