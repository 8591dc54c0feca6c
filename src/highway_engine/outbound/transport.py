"""An HTTP transport that resolves a name once, checks its addresses, and connects to those."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, partial
from http import HTTPStatus
from ssl import SSLContext
from typing import Any

import httpcore2
import httpx2

from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.steps import current_tenant
from highway_engine.outbound.addresses import bypasses_proxy, is_address, is_named, permitted
from highway_engine.outbound.proxy import for_forwarding, login_refused, open_tunnel
from highway_engine.outbound.stream import Stream, connect
from highway_engine.settings import AllowedHosts

PUBLIC_ONLY = AllowedHosts()

_PORTS = {"http": 80, "https": 443}
_SECONDS_PER_ADDRESS = 5.0
_LOOKUPS_PER_TENANT = 16
_PROXY_IS_DOWN = "the proxy in HWE_PROXY cannot be reached"

# The event loop has four threads for look-ups, which one tenant's slow names would fill.
_threads = ThreadPoolExecutor(max_workers=1000, thread_name_prefix="lookup")


async def resolve(host: str, port: int) -> list[str]:
    if is_address(host):
        return [host]
    look_up = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    async with keyed_semaphore("lookup", current_tenant(), at_once=_LOOKUPS_PER_TENANT):
        found = await asyncio.get_running_loop().run_in_executor(_threads, look_up)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def _route(
    host: str, port: int, allowed: AllowedHosts | None
) -> tuple[list[str], httpx2.URL | None]:
    """The addresses to try, and the proxy on the way to them. Raises Blocked."""
    try:
        addresses = await resolve(host, port)
    except (OSError, UnicodeError) as error:
        if allowed and allowed.proxy and is_named(host, port, allowed):  # the proxy may know it
            return [host], allowed.proxy
        raise httpcore2.ConnectError("its name was not found") from error
    if allowed is None:
        return addresses, None
    addresses = permitted(host, port, addresses, allowed)
    return addresses, None if bypasses_proxy(host, port, addresses, allowed) else allowed.proxy


class _Backend(httpcore2.AsyncNetworkBackend):
    def __init__(self, allowed_hosts: AllowedHosts | None) -> None:
        """With None, it connects to any address."""
        self._allowed_hosts = allowed_hosts

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore2.AsyncNetworkStream:
        addresses, proxy = await _route(host, port, self._allowed_hosts)
        reach = partial(_connect_through, proxy) if proxy else connect
        return await _first(reach, addresses, port, timeout)


async def connect_unguarded(url: httpx2.URL, timeout: float | None) -> Stream:
    """A connection to an address that only the operator can choose, with TLS if the URL asks."""
    if url.scheme not in _PORTS:
        raise httpx2.UnsupportedProtocol("The URL must begin with http:// or https://.")
    host, port = url.raw_host.decode(), url.port or _PORTS[url.scheme]
    addresses, _ = await _route(host, port, None)
    stream = await _first(connect, addresses, port, timeout)
    if url.scheme == "https":
        return await stream.start_tls(_tls(), host.removesuffix("."), timeout)
    return stream


async def _first(
    connect: Callable[[str, int, float | None], Awaitable[Stream]],
    addresses: list[str],
    port: int,
    timeout: float | None,
) -> Stream:
    """A connection to the first of these addresses that takes one."""
    *others, last = addresses
    for address in others:
        with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
            return await connect(address, port, _SECONDS_PER_ADDRESS)
    return await connect(last, port, timeout)


async def _connect_through(
    proxy: httpx2.URL, address: str, port: int, timeout: float | None
) -> Stream:
    proxy_port = proxy.port or 80
    try:
        stream = await _first(connect, await resolve(proxy.host, proxy_port), proxy_port, timeout)
    except (OSError, httpcore2.ConnectError, httpcore2.ConnectTimeout):
        raise httpcore2.ConnectError(_PROXY_IS_DOWN) from None
    try:
        await open_tunnel(stream, proxy, address, port, timeout)
    except BaseException:
        await stream.aclose()
        raise
    return stream


class _Transport(httpx2.AsyncHTTPTransport):
    def __init__(self, backend: _Backend) -> None:
        # The base class would build this same pool, but has no way to give it a backend.
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=_tls(), max_connections=None, network_backend=backend
        )


class GuardedTransport(_Transport):
    def __init__(self, allowed_hosts: AllowedHosts) -> None:
        super().__init__(_Backend(allowed_hosts))
        self._allowed_hosts = allowed_hosts

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if proxy := await self._forwarding_proxy(request.url):
            response = await self._forward(request, proxy)
        else:
            response = await super().handle_async_request(request)
        # Nested compression can take hours to undo, with no output to count against a size limit.
        if "," in response.headers.get("content-encoding", ""):
            await response.aclose()
            raise httpx2.DecodingError("it is compressed more than once", request=request)
        return response

    async def aclose(self) -> None:
        await super().aclose()
        if self._allowed_hosts.proxy:
            await self._to_proxy.aclose()

    @cached_property
    def _to_proxy(self) -> "OperatorsTransport":
        return OperatorsTransport()

    async def _forwarding_proxy(self, url: httpx2.URL) -> httpx2.URL | None:
        """The proxy, if its own look-up of this URL's host cannot get around the guard."""
        allowed = self._allowed_hosts
        if allowed.proxy and url.scheme == "http":
            host, port = url.raw_host.decode(), url.port or 80
            if is_address(host) or is_named(host, port, allowed):
                return (await _route(host, port, allowed))[1]
        return None

    async def _forward(self, request: httpx2.Request, proxy: httpx2.URL) -> httpx2.Response:
        try:
            response = await self._to_proxy.handle_async_request(for_forwarding(request, proxy))
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise httpx2.ConnectError(_PROXY_IS_DOWN) from None
        if response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            await response.aclose()
            raise login_refused("HWE_PROXY")
        return response


class OperatorsTransport(_Transport):
    """For an address that only the operator can choose. It uses no proxy."""

    def __init__(self) -> None:
        super().__init__(_Backend(None))


@cache
def _tls() -> SSLContext:
    return httpx2.create_ssl_context()
