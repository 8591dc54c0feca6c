"""The client's I/O, which is all that differs between `AsyncClient` and `Client`."""

import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, closing
from typing import Any, Protocol, TypeAlias

import anyio
import httpx2

OpenStream: TypeAlias = tuple[httpx2.Response, AsyncGenerator[bytes, None]]
"""A response and its body's chunks. An error's body has been read already."""


class Transport(Protocol):
    def __init__(self, **options: Any) -> None: ...

    @property
    def http(self) -> httpx2.Client | httpx2.AsyncClient: ...

    async def send(self, request: httpx2.Request) -> httpx2.Response: ...

    def stream(self, request: httpx2.Request) -> AbstractAsyncContextManager[OpenStream]: ...

    async def sleep(self, seconds: float) -> None: ...

    async def close(self) -> None: ...


class AsyncTransport:
    def __init__(self, **options: Any) -> None:
        self.http = httpx2.AsyncClient(**options)

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        return await self.http.send(request)

    @asynccontextmanager
    async def stream(self, request: httpx2.Request) -> AsyncIterator[OpenStream]:
        async def chunks() -> AsyncGenerator[bytes, None]:
            async for chunk in response.aiter_bytes():
                yield chunk

        async with aclosing(await self.http.send(request, stream=True)) as response:
            if not response.is_success:
                await response.aread()
            yield response, chunks()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def close(self) -> None:
        await self.http.aclose()


class BlockingTransport:
    """Its coroutines block and never suspend, so code that awaits only them needs no event loop."""

    def __init__(self, **options: Any) -> None:
        self.http = httpx2.Client(**options)

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        return self.http.send(request)

    @asynccontextmanager
    async def stream(self, request: httpx2.Request) -> AsyncIterator[OpenStream]:
        async def chunks() -> AsyncGenerator[bytes, None]:
            for chunk in response.iter_bytes():
                yield chunk

        with closing(self.http.send(request, stream=True)) as response:
            if not response.is_success:
                response.read()
            yield response, chunks()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        self.http.close()
