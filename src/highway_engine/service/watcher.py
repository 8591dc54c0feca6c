"""Lets requests wait for an event in a run's log, or follow the log."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from async_lru import alru_cache

from highway_engine.core.errors import LimitExceeded, LogRewound, Unavailable
from highway_engine.core.events import FINAL_TYPES, LogEvent
from highway_engine.core.quota import Gate
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.feed import Follower
from highway_engine.store.log.reader import Position
from highway_engine.store.runs.queries import no_such_run
from highway_engine.store.store import Store

HEARTBEAT_SECONDS = 15
DISCONNECT_CHECK_SECONDS = 5
BUFFER_BYTES = 256 * 1024
_EVENT_OVERHEAD = 200

EventFilter = Callable[[LogEvent], bool]
IsDisconnected = Callable[[], Awaitable[bool]]


class RunWatcher:
    def __init__(self, store: Store, streams_per_tenant: int) -> None:
        self._store = store
        self._streams_per_tenant = streams_per_tenant
        self._waiting: set[asyncio.Future[Any]] = set()
        self.is_closed = False
        # Cached, so that all idle streams share one query for each heartbeat.
        self._deleted = alru_cache(ttl=HEARTBEAT_SECONDS)(self._find_deleted)

    def close(self) -> None:
        """End all waits with Unavailable, so that their clients try again."""
        self.is_closed = True
        for future in self._waiting:
            _resolve(future, None)

    async def wait_for(
        self,
        after: Position,
        seconds: float,
        wanted: EventFilter,
        is_disconnected: IsDisconnected,
        *,
        just_written: bool,
    ) -> LogEvent | None:
        """The first event past `after` that is wanted or ends the run, or None if time runs out.

        `just_written` says that this process has just written `after`, which saves reading the log.
        """
        loop = asyncio.get_running_loop()
        deadline, woken = loop.time() + seconds, loop.create_future()
        found: LogEvent | None = None
        is_lost = False

        def receive(events: list[LogEvent]) -> None:
            nonlocal found
            for event in events:
                if found is None and (event.type in FINAL_TYPES or wanted(event)):
                    found = event
                    _resolve(woken, event)

        def lose() -> None:
            nonlocal is_lost
            is_lost = True
            _resolve(woken, None)

        feed = self._store.feed
        follower = feed.follow(after, receive, lose)
        if not just_written:
            feed.refresh(after.run_id)
        try:
            while True:
                left = deadline - loop.time()
                timer = loop.call_later(min(left, DISCONNECT_CHECK_SECONDS), _resolve, woken, None)
                try:
                    await self._wait(woken)
                finally:
                    timer.cancel()
                woken = loop.create_future()
                if found or is_lost or left <= DISCONNECT_CHECK_SECONDS or await is_disconnected():
                    break
        finally:
            feed.unfollow(follower)
        if found or not is_lost:
            return found
        after = after if after.at else Position(after.run_id, 1, None)
        if await self._store.events.has_lost(after):
            raise Unavailable(
                "The database has failed over, and lost what this request was waiting on. "
                "Send it again, with the same idempotency key."
            )
        return await self.wait_for(
            after, deadline - loop.time(), wanted, is_disconnected, just_written=False
        )

    async def follow(
        self, after: Position, *, just_written: bool = False, skips_replaced: bool = False
    ) -> AsyncGenerator[list[LogEvent], None]:
        """A log in batches, up to its final event. While it is idle, empty batches come.

        A reader that falls behind goes back to paging, so it holds one page at most. If the run
        is deleted before the reader has seen its end, this raises NotFound, and if the log loses
        an event that the reader has received, LogRewound.

        `just_written` is as for `wait_for`. The caller must then take the first batch at once. It
        is empty, and from then on no event is missed. `skips_replaced` is as for `LogReader.page`.
        """
        run_id = after.run_id
        while True:
            read = partial(self._store.events.page, skips_replaced=skips_replaced)
            while not just_written and (page := await retry_unavailable(read, run_id, after.seq)):
                await self._check_not_lost(after)
                yield page
                if page[-1].type in FINAL_TYPES:
                    return
                after = Position.of(run_id, page[-1])
            live = _Buffer(self._store, after)
            try:
                if just_written:
                    just_written = False
                    yield []
                else:
                    self._store.feed.refresh(run_id)
                    await self._check_not_lost(after)
                while live.events or not live.is_closed:
                    if not live.events:
                        await self._wait(live.filled())
                    if not live.events and run_id in await self._deleted():
                        raise no_such_run(run_id)
                    yield (batch := live.take())
                    if batch and batch[-1].type in FINAL_TYPES:
                        return
                    after = Position.of(run_id, batch[-1]) if batch else after
            finally:
                live.close()

    @asynccontextmanager
    async def open_stream(self, tenant_id: str) -> AsyncIterator[None]:
        streams = self._store.shares.quota(Gate, self._streams_per_tenant, "streams", tenant_id)
        if not await streams.enter():
            raise LimitExceeded(
                f"Tenant '{tenant_id}' has {self._streams_per_tenant:,} open streams, the limit."
            )
        try:
            yield
        finally:
            streams.give_back()

    async def _check_not_lost(self, position: Position) -> None:
        if position.seq and await retry_unavailable(self._store.events.has_lost, position):
            if await retry_unavailable(self._store.runs.missing, [position.run_id]):
                raise no_such_run(position.run_id)
            raise LogRewound(
                "The database has failed over and lost the last events of this run. "
                "Forget those that you have read, and read them again from the start."
            )

    async def _find_deleted(self) -> set[str]:
        return await retry_unavailable(self._store.runs.missing, self._store.feed.followed)

    async def _wait(self, future: asyncio.Future[Any]) -> None:
        self._waiting.add(future)
        try:
            if self.is_closed or (await future is None and self.is_closed):
                raise Unavailable("The server is stopping. Try again, with the same key.")
        finally:
            self._waiting.discard(future)


class _Buffer:
    """Collects a log's new events. It closes when it is full, or a failover rewinds the log."""

    def __init__(self, store: Store, after: Position) -> None:
        self.events: list[LogEvent] = []
        self.is_closed = False
        self._size = 0
        self._filled: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._heartbeat_at = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._feed = store.feed
        self._follower: Follower | None = None  # `follow` may deliver events before it returns
        self._follower = store.feed.follow(after, self._receive, self.close)

    def filled(self) -> asyncio.Future[None]:
        """Resolves when there are events, or else when a heartbeat is due."""
        self._heartbeat_at = self._loop.time() + HEARTBEAT_SECONDS
        # An earlier wait's timer is reused, since one for each batch is costly.
        self._timer = self._timer or self._loop.call_at(self._heartbeat_at, self._on_timer)
        self._filled = self._loop.create_future()
        return self._filled

    def take(self) -> list[LogEvent]:
        events, self.events, self._size = self.events, [], 0
        return events

    def close(self) -> None:
        self.is_closed = True
        if self._follower:
            self._feed.unfollow(self._follower)
        if self._timer:
            self._timer.cancel()
        self._wake()

    def _receive(self, events: list[LogEvent]) -> None:
        for event in events:
            self._size += len(event.data) + _EVENT_OVERHEAD
        if self._size > BUFFER_BYTES:
            self.close()
        else:
            self.events += events
            self._wake()

    def _on_timer(self) -> None:
        if self._loop.time() < self._heartbeat_at:
            self._timer = self._loop.call_at(self._heartbeat_at, self._on_timer)
        else:
            self._timer = None
            self._wake()

    def _wake(self) -> None:
        if self._filled:
            _resolve(self._filled, None)


def _resolve(future: asyncio.Future[Any], result: object) -> None:
    if not future.done():
        future.set_result(result)
