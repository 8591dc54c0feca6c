"""An HTTP transport that resolves a name once, checks its addresses, and connects to those."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from ssl import SSLContext
from typing import Any

import httpcore2
import httpx2

from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.steps import current_tenant
from highway_engine.outbound.addresses import permitted
from highway_engine.outbound.stream import connect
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
        try:
            addresses = await resolve(host, port)
        except (OSError, UnicodeError) as error:
            raise httpcore2.ConnectError("its name was not found") from error
        if self._allowed_hosts is not None:
            addresses = permitted(host, port, addresses, self._allowed_hosts)
        *others, last = addresses
        for address in others:
            try:
                return await connect(address, port, _SECONDS_PER_ADDRESS)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await connect(last, port, timeout)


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
