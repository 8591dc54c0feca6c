"""The way to a model's server. Every HTTP request to a model, on any wire, goes through here."""

import ssl
from collections.abc import AsyncGenerator
from functools import cache
from http import HTTPStatus
from typing import Self
from urllib.request import getproxies

import httpx2

from highway_engine.core.limits import MAX_VALUE_BYTES
from highway_engine.core.pacing import current_pace
from highway_engine.llm.errors import ModelError
from highway_engine.llm.providers.placeholders import with_files
from highway_engine.llm.providers.reuse import ReusingTransport
from highway_engine.outbound import GuardedTransport
from highway_engine.outbound.proxy import login_refused
from highway_engine.outbound.stream import Stream
from highway_engine.settings import AllowedHosts

THIS_HOST = ("localhost", "127.0.0.1", "0.0.0.0", "::1")

_MAX_STREAM_BYTES = 4 * MAX_VALUE_BYTES  # each token comes wrapped in a few hundred bytes


class ModelTransport(httpx2.AsyncBaseTransport):
    """With `guard`, the URL came from a workflow. Without, it is the operator's."""

    def __init__(self, guard: AllowedHosts | None = None) -> None:
        self._guard = guard

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        request.headers["accept-encoding"] = "identity"  # so that the limit on size means something
        connection = await self.connect(request.url)
        try:
            response = await connection.handle_async_request(with_files(request))
        except BaseException as error:
            await connection.aclose()
            if isinstance(error, httpx2.ProxyError) and str(error).startswith("407"):
                raise login_refused("HTTPS_PROXY") from None
            raise
        response.headers.pop("content-encoding", None)
        response.stream = _Body(response, connection)
        if response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            await response.aclose()
            raise login_refused("HWE_PROXY" if self._guard else "HTTP_PROXY")
        if response.is_redirect:  # which might take the key elsewhere
            await response.aclose()
            raise ModelError(
                f"{request.url.host} answered with a redirect (HTTP {response.status_code}), which "
                "is not followed. Correct the model server's URL."
            )
        return response

    async def connect(self, url: httpx2.URL) -> httpx2.AsyncBaseTransport:
        if self._guard:
            return GuardedTransport(self._guard)
        if url.host not in THIS_HOST and getproxies():
            return _ProxiedTransport()
        return ReusingTransport(url)


class _Body(httpx2.AsyncByteStream):
    """A response's body, within a limit on its size, and read at the pace of its reply.

    Closing it frees its connection.
    """

    def __init__(self, response: httpx2.Response, connection: httpx2.AsyncBaseTransport) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._stream, self._connection = response.stream, connection
        self._parts, self._size = aiter(response.stream), 0
        self._pace, source = current_pace.get(), response.extensions.get("network_stream")
        if self._pace and isinstance(source, Stream):
            self._pace.read_from(source)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        data = await anext(self._parts)
        self._size += len(data)
        if self._size > _MAX_STREAM_BYTES:
            raise ModelError(f"The model's reply passed {_MAX_STREAM_BYTES:,} bytes.")
        return data

    async def aclose(self) -> None:
        if self._pace:
            self._pace.read_from(None)
        try:
            if isinstance(self._parts, AsyncGenerator):
                await self._parts.aclose()
            await self._stream.aclose()
        finally:
            await self._connection.aclose()


class _ProxiedTransport(httpx2.AsyncBaseTransport):
    """Sends through a client, since only a client knows the environment's proxy for a URL."""

    def __init__(self) -> None:
        self._client = httpx2.AsyncClient(verify=_tls())

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._client.send(request, stream=True)

    async def aclose(self) -> None:
        await self._client.aclose()


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
