"""A self-hosted model, which streams its reply over HTTP in one of our two wire formats."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Set
from contextlib import aclosing, asynccontextmanager, suppress
from functools import lru_cache
from typing import Protocol

import httpx2
import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.llm.messages import Reply
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers import failures
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.framing import StreamParser
from highway_engine.llm.providers.partial import PartialReply
from highway_engine.llm.schemas import merged

_CONNECT_SECONDS = 10
_HEADERS = {
    "accept": "*/*",
    "content-type": "application/json",
    "user-agent": f"python-httpx2/{httpx2.__version__}",
}


class ChunkReader(Protocol):
    def read(self, chunk: JsonObject) -> None: ...


class WireFormat(Protocol):
    """A module that translates to and from one API. It does no I/O."""

    PATH: str

    @property
    def Reader(self) -> Callable[[PartialReply], ChunkReader]: ...

    def body(self, endpoint: Endpoint, request: ModelRequest, rejected: Set[str]) -> JsonObject:
        """`rejected` names the optional fields that the server has turned down."""


class HttpModel:
    """Uses a bare transport: a client would add a third to a call's CPU time."""

    def __init__(
        self,
        endpoint: Endpoint,
        wire: WireFormat,
        transport: httpx2.AsyncBaseTransport,
        timeout: int,
    ) -> None:
        self.name, self.context_tokens = str(endpoint), endpoint.context_tokens
        self.endpoint = endpoint
        self._wire, self._transport, self._timeout = wire, transport, timeout
        self._rejected: frozenset[str] = frozenset()

    async def generate(self, request: ModelRequest) -> Reply:
        """Cancelling this closes the connection, which stops the model."""
        body = self._wire.body(self.endpoint, request, self._rejected)
        while True:
            partial = PartialReply(self.name, request)
            try:
                # In a task of its own, or each read would resume all of the callers' coroutines.
                whole = merged(body, request.extra_body)
                await asyncio.create_task(self._stream(whole, request.headers, partial))
                return partial.finish()
            except failures.FieldRefused as error:
                self._rejected |= error.fields
                refused, body = body, self._wire.body(self.endpoint, request, self._rejected)
                if body == refused:
                    raise
            except BaseException:
                if partial.has_begun:
                    request.on_usage(partial.usage)
                raise

    @asynccontextmanager
    async def post(
        self, path: str, body: JsonObject, headers: Mapping[str, str], timeout: int
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response, whose body is yet to be read."""
        try:
            post = self._http_request(path, body, headers, timeout)
            async with aclosing(await self._transport.handle_async_request(post)) as response:
                if not response.is_success:
                    text = (await response.aread()).decode(errors="replace")
                    status = response.status_code
                    raise failures.http_error(self.endpoint, status, response.headers, text)
                yield response
        except (httpx2.InvalidURL, httpx2.TransportError, UnicodeEncodeError) as error:
            raise failures.connection_error(self.endpoint, error, timeout) from None

    async def _stream(
        self, body: JsonObject, headers: Mapping[str, str], partial: PartialReply
    ) -> None:
        reader, parser = self._wire.Reader(partial), StreamParser()

        def read(chunks: list[JsonObject]) -> None:
            for chunk in chunks:
                if error := chunk.get("error"):
                    raise failures.error_in_stream(self.endpoint, error)
                reader.read(chunk)

        async with self.post(self._wire.PATH, body, headers, self._timeout) as response:
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            try:
                async for data in response.stream:
                    read(parser.feed(data))
                with suppress(json.JSONDecodeError):  # a last line that was cut off
                    read(parser.end())
            except (ValueError, AttributeError, KeyError, TypeError) as error:
                raise failures.malformed(self.endpoint, error) from error
        if not partial.ended:
            raise failures.cut_off(self.endpoint)

    def _http_request(
        self, path: str, body: JsonObject, headers: Mapping[str, str], timeout: int
    ) -> httpx2.Request:
        key = {"authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}
        post = httpx2.Request(
            "POST",
            _url(self.endpoint.url, path),
            content=msgspec.json.encode(body),
            headers={**_HEADERS, **key, **headers},
            extensions={
                "timeout": {"connect": _CONNECT_SECONDS, "read": timeout, "write": timeout}
            },
        )
        if not post.url.host:
            raise httpx2.InvalidURL("it has no host")
        if post.url.username or post.url.password:
            return next(httpx2.BasicAuth(post.url.username, post.url.password).auth_flow(post))
        return post


@lru_cache(maxsize=256)
def _url(server: str, path: str) -> httpx2.URL:
    base, mark, query = server.partition("?")
    return httpx2.URL(base.rstrip("/") + path + mark + query)
