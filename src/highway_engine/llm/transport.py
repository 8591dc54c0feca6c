"""One streamed HTTP exchange with a model server, whatever its wire format."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx2
import msgspec

from highway_engine.core.limits import MAX_VALUE_BYTES
from highway_engine.core.values import JsonObject
from highway_engine.llm.endpoints import Endpoint, whole_number
from highway_engine.llm.errors import ModelError, ModelUnavailable
from highway_engine.llm.framing import Framing
from highway_engine.llm.local.process import running_model
from highway_engine.llm.messages import Reply
from highway_engine.llm.providers import WIRES
from highway_engine.llm.refusals import failure_in_stream, refusal, unreachable
from highway_engine.llm.request import PartialReply, Request
from highway_engine.outbound import GuardedTransport, OperatorsTransport

_MAX_STREAM_BYTES = 4 * MAX_VALUE_BYTES  # each token comes wrapped in a few hundred bytes
_HEADERS = {
    "accept": "*/*",
    "accept-encoding": "identity",
    "content-type": "application/json",
    "user-agent": f"python-httpx2/{httpx2.__version__}",
}


async def exchange(endpoint: Endpoint, request: Request, partial: PartialReply) -> Reply:
    """Cancelling this closes the connection, which stops the model."""
    wire = WIRES[endpoint.settings.wire]
    reader, framing = wire.Reader(partial), Framing()

    def read(chunks: list[JsonObject]) -> None:
        for chunk in chunks:
            if error := chunk.get("error"):
                raise failure_in_stream(endpoint, error)
            reader.read(chunk)

    async with _post(endpoint, request) as response:
        try:
            await _receive(response, lambda data: read(framing.feed(data)))
            read(framing.end())
        except (msgspec.DecodeError, AttributeError, KeyError, TypeError) as error:
            raise ModelUnavailable(f"{endpoint.label} sent a malformed reply: {error}.") from error
    if not partial.ended:
        raise ModelUnavailable(f"{endpoint.label} closed the stream before the reply was complete.")
    return partial.finish()


@asynccontextmanager
async def _post(endpoint: Endpoint, request: Request) -> AsyncIterator[httpx2.Response]:
    silence = whole_number("HWE_MODEL_TIMEOUT", 300)
    try:
        post = _http_request(endpoint, request, silence)
        async with (
            await _transport(endpoint) as transport,
            aclosing(await transport.handle_async_request(post)) as response,
        ):
            if not response.is_success:
                body = bytearray()
                await _receive(response, body.extend)
                text = body.decode(errors="replace")
                raise refusal(endpoint, response.status_code, response.headers, text)
            yield response
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        raise ModelError(f"The URL for {endpoint} must look like https://HOST/PATH.") from None
    except (httpx2.LocalProtocolError, UnicodeEncodeError):  # their messages quote the key
        raise ModelError(f"The key for {endpoint} has characters that no key has.") from None
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise unreachable(endpoint, error) from None
    except httpx2.TimeoutException:
        raise ModelUnavailable(
            f"{endpoint.label} sent nothing for {silence} s. "
            "If it is only slow, raise HWE_MODEL_TIMEOUT."
        ) from None
    except httpx2.TransportError:
        raise ModelUnavailable(f"{endpoint.label} dropped the connection mid-reply.") from None


def _http_request(endpoint: Endpoint, request: Request, silence: float) -> httpx2.Request:
    wire = WIRES[endpoint.settings.wire]
    post = httpx2.Request(
        "POST",
        endpoint.url + wire.PATH,
        content=msgspec.json.encode(wire.body(endpoint, request)),
        headers=_HEADERS | wire.headers(endpoint),
        extensions={"timeout": httpx2.Timeout(silence, connect=10).as_dict()},
    )
    if not post.url.host:
        raise httpx2.InvalidURL("it has no host")
    if post.url.username or post.url.password:
        return next(httpx2.BasicAuth(post.url.username, post.url.password).auth_flow(post))
    return post


class _Proxied(httpx2.AsyncClient):
    """Only a client knows which proxy the environment names for a URL."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self.send(request, stream=True)


async def _transport(endpoint: Endpoint) -> httpx2.AsyncHTTPTransport | _Proxied:
    """A connection per call: it costs little beside inference, and reused ones go stale.

    A client on top would add a third to that cost, for redirects and cookies that are not wanted.
    """
    if endpoint.tenant_chosen:
        return GuardedTransport()
    if endpoint.provider == "local":
        socket = str(await running_model(endpoint.model))
        return httpx2.AsyncHTTPTransport(uds=socket, verify=_tls())
    on_this_host = urlsplit(endpoint.url).hostname in ("localhost", "127.0.0.1", "0.0.0.0", "::1")
    if not on_this_host and getproxies():
        return _Proxied(verify=_tls())
    return OperatorsTransport()


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _receive(response: httpx2.Response, take: Callable[[bytes], None]) -> None:
    async with aclosing(response.aiter_raw()) as stream:
        async for data in stream:
            if response.num_bytes_downloaded > _MAX_STREAM_BYTES:
                raise ModelError(f"The model's reply passed {_MAX_STREAM_BYTES:,} bytes.")
            take(data)
