"""Turns many callers' writes into one statement."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import Generic, Protocol, TypeVar

from highway_engine.core.errors import Unavailable
from highway_engine.store.database.locks import is_lock_timeout

logger = logging.getLogger(__name__)

MAX_BATCH_ITEMS = 256
MAX_BATCH_BYTES = 8 * 2**20
SMALL_BATCH_ITEMS = 12
MIN_SHARE = 2
SHARING_SECONDS = 0.1
LOCK_POLL_SECONDS = 0.05
LONG_LOCK_SECONDS = 5


class RunWrite(Protocol):
    @property
    def run_id(self) -> str: ...

    @property
    def tenant_id(self) -> str: ...

    @property
    def size(self) -> int: ...


W = TypeVar("W", bound=RunWrite)
R = TypeVar("R")


class GroupCommit(Generic[W, R]):
    """There is no timer: a batch is whatever arrived while the one before was being written.

    If a batch times out on a lock, `find_locked` says which runs' rows are locked. Their writes
    then wait in a queue of their own, in order, until the rows are free.

    `is_paced` says whether a write's sender limits its own rate, as a streaming reply does. Such
    writes are not held to their tenant's share. `on_written` gets each result before its sender.
    """

    def __init__(
        self,
        write: Callable[[list[W]], Awaitable[list[R]]],
        find_locked: Callable[[Collection[str]], Awaitable[set[str]]],
        is_paced: Callable[[W], bool] = lambda item: False,
        on_written: Callable[[W, R], None] = lambda item, result: None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._write = write
        self._find_locked = find_locked
        self._is_paced = is_paced
        self._on_written = on_written
        self._blocked: dict[str, list[tuple[W, asyncio.Future[R]]]] = {}
        self._any_blocked = asyncio.Event()
        self._waiting: list[tuple[W, asyncio.Future[R]]] = []
        self._arrived = asyncio.Event()
        self._last_items = 0
        self._busiest = ""
        self._sharing_until = 0.0

    def submit(self, item: W) -> asyncio.Future[R]:
        future: asyncio.Future[R] = self._loop.create_future()
        self._blocked.get(item.run_id, self._waiting).append((item, future))
        self._arrived.set()
        return future

    async def wait_for_blocked(self, run_id: str) -> None:
        """Wait for the run's writes that a lock is delaying, so as not to overtake them."""
        if blocked := self._blocked.get(run_id):
            await asyncio.wait([blocked[-1][1]])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._commit_batches())
            tasks.create_task(self._watch_locks())

    async def _commit_batches(self) -> None:
        while await self._arrived.wait():
            self._arrived.clear()
            while self._waiting:
                await self._commit(self._take_batch())

    def _take_batch(self) -> list[tuple[W, asyncio.Future[R]]]:
        """One write per run, as a statement can change a row only once. The rest keep their order.

        Sorted by run, so that all processes lock rows in the same order and never deadlock.
        """
        batch: dict[str, tuple[W, asyncio.Future[R]]] = {}
        later = []
        passed_over: set[str] = set()
        size = 0
        most, share = self._most_items(), self._share_of_busiest()
        limited = self._busiest if share < MAX_BATCH_ITEMS else None
        for waiting in self._waiting:
            item = waiting[0]
            uses_share = item.tenant_id == limited and not self._is_paced(item)
            if len(batch) == most or size > MAX_BATCH_BYTES or item.run_id in batch:
                later.append(waiting)
            elif (uses_share and not share) or item.run_id in passed_over:
                later.append(waiting)
                passed_over.add(item.run_id)
            else:
                batch[item.run_id] = waiting
                size += item.size
                share -= uses_share
        self._waiting, self._last_items = later, len(batch)
        return [batch[run_id] for run_id in sorted(batch)]

    def _most_items(self) -> int:
        """Half of the runs at work: those that wait, and those of the last batch, soon to be back.

        The process then works on one half while the database writes the other. If most runs were
        in one batch, each would wait for the other in turn. Paced writes come in even groups.
        """
        if self._is_paced(self._waiting[0][0]):
            return MAX_BATCH_ITEMS
        half = (len(self._waiting) + self._last_items + 1) // 2
        return min(max(half, SMALL_BATCH_ITEMS), MAX_BATCH_ITEMS)

    def _share_of_busiest(self) -> int:
        """How many writes the busiest tenant may have in a batch: as many as all others together.

        Each batch, and the work that it triggers, delays the next. So this keeps one tenant's
        flood from slowing the others. A tenant that writes alone is not limited.
        """
        counts = Counter([item.tenant_id for item, _ in self._waiting])
        busiest = max(counts, key=counts.__getitem__)
        if len(counts) > 1 or busiest != self._busiest:
            self._sharing_until = time.monotonic() + SHARING_SECONDS
        self._busiest = busiest
        if time.monotonic() > self._sharing_until:
            return MAX_BATCH_ITEMS
        return max(MIN_SHARE, len(self._waiting) - counts[busiest])

    async def _commit(self, batch: list[tuple[W, asyncio.Future[R]]]) -> None:
        try:
            results = await self._write([item for item, _ in batch])
        except Exception as error:
            if is_lock_timeout(error):
                await self._block_locked_runs(batch)
                return
            if len(batch) > 1 and not isinstance(error, Unavailable):
                # Halve the batch until the bad write fails alone.
                await self._commit(batch[: len(batch) // 2])
                await self._commit(batch[len(batch) // 2 :])
                return
            for _, future in batch:
                if not future.done():
                    future.set_exception(error)
        else:  # not at once, so that the database has the next batch to write meanwhile
            self._loop.call_soon(self._report, batch, results)

    def _report(self, batch: list[tuple[W, asyncio.Future[R]]], results: list[R]) -> None:
        for (item, future), result in zip(batch, results, strict=True):
            self._on_written(item, result)
            if not future.done():
                future.set_result(result)

    async def _block_locked_runs(self, batch: list[tuple[W, asyncio.Future[R]]]) -> None:
        """Put the batch back at the head of the queue, but for the writes of locked runs."""
        for run_id in await self._locked_among([item.run_id for item, _ in batch]):
            self._blocked[run_id] = []
            self._any_blocked.set()
        queue, self._waiting = batch + self._waiting, []
        for waiting in queue:
            self._blocked.get(waiting[0].run_id, self._waiting).append(waiting)

    async def _watch_locks(self) -> None:
        while await self._any_blocked.wait():
            warn_at = time.monotonic() + LONG_LOCK_SECONDS
            while self._blocked:
                await asyncio.sleep(LOCK_POLL_SECONDS)
                run_ids = set(self._blocked)
                for run_id in run_ids - await self._locked_among(run_ids):
                    self._waiting += self._blocked.pop(run_id)
                    self._arrived.set()
                if self._blocked and time.monotonic() > warn_at:
                    warn_at += 60
                    logger.warning(
                        "Writes to run %s are waiting for another client of the database, which "
                        "has locked its row. pg_stat_activity shows the open transactions.",
                        next(iter(self._blocked)),
                    )
            self._any_blocked.clear()

    async def _locked_among(self, run_ids: Collection[str]) -> set[str]:
        try:
            return await self._find_locked(run_ids)
        except Unavailable:  # the writes are tried again, and fail if the outage lasts
            return set()
