"""Requests that wait on a run's log."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from async_lru import alru_cache

from highway_engine.core.errors import LimitExceeded, Unavailable
from highway_engine.core.events import FINAL_TYPES, Entry
from highway_engine.store.database import patiently
from highway_engine.store.runs import no_such_run
from highway_engine.store.store import Store

HEARTBEAT_SECONDS = 15
PRESENCE_SECONDS = 5
BUFFER_BYTES = 256 * 1024
_ENTRY_OVERHEAD = 200


class Watching:
    def __init__(self, store: Store, streams_per_tenant: int) -> None:
        self._store = store
        self._streams_per_tenant = streams_per_tenant
        self.streams: Counter[str] = Counter()
        self._waiting: set[asyncio.Future[Any]] = set()
        self._closed = False
        # One query serves all the quiet streams of a heartbeat.
        self._deleted = alru_cache(ttl=HEARTBEAT_SECONDS)(self._find_deleted)

    def close(self) -> None:
        """Send everybody who waits away, to try again once a server is back."""
        self._closed = True
        for future in self._waiting:
            _settle(future, None)

    async def first(
        self,
        run_id: str,
        after: int,
        seconds: float,
        wanted: Callable[[Entry], bool],
        has_left: Callable[[], Awaitable[bool]],
        *,
        fresh: bool,
    ) -> Entry | None:
        """The first entry that is wanted or final. `fresh`: `after` was written just now."""
        loop = asyncio.get_running_loop()
        deadline, woken = loop.time() + seconds, loop.create_future()
        found: Entry | None = None

        def receive(entries: list[Entry]) -> None:
            nonlocal found
            for entry in entries:
                if found is None and (entry.type in FINAL_TYPES or wanted(entry)):
                    found = entry
                    _settle(woken, entry)

        follower = self._store.feed.follow(run_id, after, receive)
        if not fresh:
            self._store.feed.refresh(run_id)
        try:
            while True:
                left = deadline - loop.time()
                await self._wait(woken, min(left, PRESENCE_SECONDS))
                woken = loop.create_future()
                if found or left <= PRESENCE_SECONDS or await has_left():
                    return found
        finally:
            self._store.feed.unfollow(follower)

    async def follow(self, run_id: str, after: int) -> AsyncGenerator[list[Entry], None]:
        """A log in batches, up to its final entry. An empty batch marks a quiet spell.

        A reader that falls behind goes back to paging, so it holds one page at most. If the run
        is deleted before the reader has seen its end, this raises NotFound.
        """
        while True:
            while page := await patiently(self._store.events.page, run_id, after):
                yield page
                if page[-1].type in FINAL_TYPES:
                    return
                after = page[-1].seq
            live = _Buffer(self._store, run_id, after)
            try:
                while live.entries or not live.overflowed:
                    if not live.entries:
                        await self._wait(live.filled(), HEARTBEAT_SECONDS)
                    if not live.entries and run_id in await self._deleted():
                        raise no_such_run(run_id)
                    yield (batch := live.take())
                    if batch and batch[-1].type in FINAL_TYPES:
                        return
                    after = batch[-1].seq if batch else after
            finally:
                live.close()

    @contextmanager
    def stream_of(self, tenant_id: str) -> Iterator[None]:
        if self.streams[tenant_id] >= self._streams_per_tenant:
            raise LimitExceeded(
                f"Tenant '{tenant_id}' has {self._streams_per_tenant:,} open streams, the limit."
            )
        self.streams[tenant_id] += 1
        try:
            yield
        finally:
            self.streams[tenant_id] -= 1

    async def _find_deleted(self) -> set[str]:
        return await patiently(self._store.runs.missing, self._store.feed.followed)

    async def _wait(self, future: asyncio.Future[Any], seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, _settle, future, None)
        self._waiting.add(future)
        try:
            if self._closed or (await future is None and self._closed):
                raise Unavailable("The server is stopping. Try again, with the same key.")
        finally:
            self._waiting.discard(future)
            timer.cancel()


class _Buffer:
    def __init__(self, store: Store, run_id: str, after: int) -> None:
        self.entries: list[Entry] = []
        self.overflowed = False
        self._size = 0
        self._filled: asyncio.Future[None] | None = None
        self._feed = store.feed
        self._follower = store.feed.follow(run_id, after, self._receive)
        store.feed.refresh(run_id)

    def filled(self) -> asyncio.Future[None]:
        self._filled = asyncio.get_running_loop().create_future()
        return self._filled

    def take(self) -> list[Entry]:
        entries, self.entries, self._size = self.entries, [], 0
        return entries

    def close(self) -> None:
        self._feed.unfollow(self._follower)

    def _receive(self, entries: list[Entry]) -> None:
        self._size += sum(len(entry.data) + _ENTRY_OVERHEAD for entry in entries)
        if self._size > BUFFER_BYTES:
            self.overflowed = True
            self.close()
        else:
            self.entries += entries
        if self._filled:
            _settle(self._filled, None)


def _settle(future: asyncio.Future[Any], result: object) -> None:
    if not future.done():
        future.set_result(result)
