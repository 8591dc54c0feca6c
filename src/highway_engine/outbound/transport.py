"""An HTTP transport that resolves a name once, checks its addresses, and connects to those."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from ssl import SSLContext
from typing import Any

import httpcore2
import httpx2

from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.steps import current_tenant
from highway_engine.outbound.addresses import bypasses_proxy, is_named, permitted
from highway_engine.outbound.proxy import open_tunnel
from highway_engine.outbound.stream import Stream, connect
from highway_engine.settings import AllowedHosts

PUBLIC_ONLY = AllowedHosts()

_SECONDS_PER_ADDRESS = 5.0
_LOOKUPS_PER_TENANT = 16

# The event loop has four threads for look-ups, which one tenant's slow names would fill.
_threads = ThreadPoolExecutor(max_workers=1000, thread_name_prefix="lookup")


async def resolve(host: str, port: int) -> list[str]:
    look_up = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    try:
        found = look_up(flags=socket.AI_NUMERICHOST)  # an address needs no thread
    except socket.gaierror:
        async with keyed_semaphore("lookup", current_tenant(), at_once=_LOOKUPS_PER_TENANT):
            found = await asyncio.get_running_loop().run_in_executor(_threads, look_up)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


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
        allowed = self._allowed_hosts
        proxy = allowed.proxy if allowed else None
        try:
            addresses = await resolve(host, port)
        except (OSError, UnicodeError) as error:
            if allowed and proxy and is_named(host, port, allowed):  # the proxy may know it
                return await _connect_through(proxy, host, port, timeout)
            raise httpcore2.ConnectError("its name was not found") from error
        if allowed:
            addresses = permitted(host, port, addresses, allowed)
        if allowed and proxy and not bypasses_proxy(host, port, addresses, allowed):
            return await _first(partial(_connect_through, proxy), addresses, port, timeout)
        return await _first(connect, addresses, port, timeout)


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
        raise httpcore2.ConnectError("the proxy in HWE_PROXY cannot be reached") from None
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

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await super().handle_async_request(request)
        # Nested compression can take hours to undo, with no output to count against a size limit.
        if "," in response.headers.get("content-encoding", ""):
            await response.aclose()
            raise httpx2.DecodingError("it is compressed more than once", request=request)
        return response


class OperatorsTransport(_Transport):
    """For an address that only the operator can choose. It uses no proxy."""

    def __init__(self) -> None:
        super().__init__(_Backend(None))


@cache
def _tls() -> SSLContext:
    return httpx2.create_ssl_context()
