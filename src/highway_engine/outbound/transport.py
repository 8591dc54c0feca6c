"""An HTTP transport that resolves a name once, checks the answer, and connects to that."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from ssl import SSLContext
from typing import Any

import httpcore2
import httpx2

from highway_engine.core.steps import current_tenant
from highway_engine.core.turns import turn_at
from highway_engine.outbound.addresses import permitted
from highway_engine.outbound.stream import connect

_SECONDS_PER_ADDRESS = 5.0
_LOOKUPS_PER_TENANT = 16

# The event loop has four threads for look-ups, which one tenant's slow names would fill.
_threads = ThreadPoolExecutor(max_workers=1000, thread_name_prefix="lookup")


async def resolve(host: str, port: int) -> list[str]:
    look_up = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    try:
        found = look_up(flags=socket.AI_NUMERICHOST)  # an address needs no thread
    except socket.gaierror:
        async with turn_at("lookup", current_tenant(), at_once=_LOOKUPS_PER_TENANT):
            found = await asyncio.get_running_loop().run_in_executor(_threads, look_up)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class _Backend(httpcore2.AsyncNetworkBackend):
    def __init__(self, *, guarded: bool) -> None:
        self._guarded = guarded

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
        *others, last = permitted(host, port, addresses) if self._guarded else addresses
        for address in others:
            try:
                return await connect(address, port, _SECONDS_PER_ADDRESS)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return await connect(last, port, timeout)


class _Transport(httpx2.AsyncHTTPTransport):
    def __init__(self, *, guarded: bool) -> None:
        # The base class would build this same pool, but has no way to give it a backend.
        self._pool = httpcore2.AsyncConnectionPool(
            ssl_context=_tls(), max_connections=None, network_backend=_Backend(guarded=guarded)
        )


class GuardedTransport(_Transport):
    def __init__(self) -> None:
        super().__init__(guarded=True)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await super().handle_async_request(request)
        # A few bytes, packed in layers, can take hours to unpack and yield nothing to count.
        if "," in response.headers.get("content-encoding", ""):
            await response.aclose()
            raise httpx2.DecodingError("it is compressed more than once", request=request)
        return response


class OperatorsTransport(_Transport):
    """For an address that only the operator can choose, and that no proxy stands before."""

    def __init__(self) -> None:
        super().__init__(guarded=False)


@cache
def _tls() -> SSLContext:
    return httpx2.create_ssl_context()
