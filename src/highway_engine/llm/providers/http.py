"""A model that streams its reply over HTTP, in any wire format."""

from collections.abc import AsyncIterator, Awaitable, Callable, Set
from contextlib import aclosing, asynccontextmanager
from typing import Protocol

import httpx2
import msgspec

from highway_engine.core.limits import MAX_VALUE_BYTES
from highway_engine.core.values import JsonObject
from highway_engine.llm.errors import ModelError, ModelUnavailable
from highway_engine.llm.messages import Reply
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.failures import FieldRefused, error_in_stream, http_error
from highway_engine.llm.providers.framing import StreamParser
from highway_engine.llm.providers.partial import PartialReply
from highway_engine.llm.providers.signed import with_context, without_stale_parts

_MAX_STREAM_BYTES = 4 * MAX_VALUE_BYTES  # each token comes wrapped in a few hundred bytes
_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"python-httpx2/{httpx2.__version__}",
}


class Transport(Protocol):
    """An httpx client on top would add a third to a call's CPU time, for redirects and cookies."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response: ...

    async def aclose(self) -> None: ...


class ChunkReader(Protocol):
    def read(self, chunk: JsonObject) -> None: ...


class WireFormat(Protocol):
    """A module that translates to and from one API. It does no I/O."""

    PATH: str
    DEFAULT_CONTEXT_TOKENS: int

    @property
    def Reader(self) -> Callable[[PartialReply], ChunkReader]: ...

    def headers(self, endpoint: Endpoint) -> dict[str, str]: ...

    def body(self, endpoint: Endpoint, request: ModelRequest, rejected: Set[str]) -> JsonObject:
        """`rejected` names the optional fields that the server has turned down."""


class HttpModel:
    def __init__(
        self,
        endpoint: Endpoint,
        wire: WireFormat,
        connect: Callable[[], Awaitable[Transport]],
        timeout: int,
    ) -> None:
        self.name, self.context_tokens = str(endpoint), endpoint.context_tokens
        self._endpoint, self._wire, self._connect, self._timeout = endpoint, wire, connect, timeout
        self._rejected: frozenset[str] = frozenset()

    async def generate(self, request: ModelRequest) -> Reply:
        """Cancelling this closes the connection, which stops the model."""
        request = without_stale_parts(self._endpoint, request)
        while True:
            partial = PartialReply(request)
            try:
                await self._stream(request, partial)
                return with_context(self._endpoint, request, partial.finish())
            except FieldRefused as error:
                if error.fields <= self._rejected:
                    raise
                self._rejected |= error.fields
            except BaseException:
                if partial.has_begun:
                    request.on_usage(partial.usage)
                raise

    async def _stream(self, request: ModelRequest, partial: PartialReply) -> None:
        endpoint, reader, parser = self._endpoint, self._wire.Reader(partial), StreamParser()

        def read(chunks: list[JsonObject]) -> None:
            for chunk in chunks:
                if error := chunk.get("error"):
                    raise error_in_stream(endpoint, error)
                reader.read(chunk)

        async with self._post(request) as response:
            try:
                await _receive(response, lambda data: read(parser.feed(data)))
                read(parser.end())
            except (msgspec.DecodeError, AttributeError, KeyError, TypeError) as error:
                problem = f"{endpoint.label} sent a malformed reply: {error}."
                raise ModelUnavailable(problem) from error
        if not partial.ended:
            problem = f"{endpoint.label} closed the stream before the reply was complete."
            raise ModelUnavailable(problem)

    @asynccontextmanager
    async def _post(self, request: ModelRequest) -> AsyncIterator[httpx2.Response]:
        endpoint = self._endpoint
        try:
            post = self._http_request(request)
            async with (
                aclosing(await self._connect()) as transport,
                aclosing(await transport.handle_async_request(post)) as response,
            ):
                if not response.is_success:
                    body = bytearray()
                    await _receive(response, body.extend)
                    text = body.decode(errors="replace")
                    raise http_error(endpoint, response.status_code, response.headers, text)
                yield response
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
            raise ModelError(f"The URL for {endpoint} must look like https://HOST/PATH.") from None
        except (httpx2.LocalProtocolError, UnicodeEncodeError):  # their messages quote the key
            raise ModelError(f"The key for {endpoint} has characters that no key has.") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            cause = str(error) or type(error).__name__
            raise ModelUnavailable(
                f"{endpoint.label} cannot be reached ({cause}). {endpoint.remedy_if_unreachable}"
            ) from None
        except httpx2.TimeoutException:
            raise ModelUnavailable(
                f"{endpoint.label} sent nothing for {self._timeout} s. "
                "If it is only slow, raise HWE_MODEL_TIMEOUT."
            ) from None
        except httpx2.TransportError:
            raise ModelUnavailable(f"{endpoint.label} dropped the connection mid-reply.") from None

    def _http_request(self, request: ModelRequest) -> httpx2.Request:
        endpoint, wire = self._endpoint, self._wire
        post = httpx2.Request(
            "POST",
            endpoint.url + wire.PATH,
            content=msgspec.json.encode(wire.body(endpoint, request, self._rejected)),
            headers=_HEADERS | wire.headers(endpoint),
            extensions={"timeout": httpx2.Timeout(self._timeout, connect=10).as_dict()},
        )
        if not post.url.host:
            raise httpx2.InvalidURL("it has no host")
        if post.url.username or post.url.password:
            return next(httpx2.BasicAuth(post.url.username, post.url.password).auth_flow(post))
        return post


async def _receive(response: httpx2.Response, take: Callable[[bytes], None]) -> None:
    async with aclosing(response.aiter_raw()) as stream:
        async for data in stream:
            if response.num_bytes_downloaded > _MAX_STREAM_BYTES:
                raise ModelError(f"The model's reply passed {_MAX_STREAM_BYTES:,} bytes.")
            take(data)
