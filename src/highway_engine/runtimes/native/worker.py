"""Claims runs that are due, and keeps a bounded number of them in memory."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

from highway_engine.core.background import running
from highway_engine.core.errors import Unavailable
from highway_engine.core.flow import DEFAULT_QUEUE, EVERY_QUEUE
from highway_engine.core.registry import Registry
from highway_engine.core.runtime import NATIVE
from highway_engine.core.steps import EngineContext
from highway_engine.runtimes.native.active_run import ActiveRun
from highway_engine.runtimes.shared.cache import RunCache
from highway_engine.runtimes.shared.capacity import Capacity
from highway_engine.runtimes.shared.crash_isolation import CrashIsolation
from highway_engine.runtimes.shared.heartbeat import Heartbeat
from highway_engine.runtimes.shared.programs import ProgramLoader
from highway_engine.store.database.notifier import WORK
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.writer import Append
from highway_engine.store.runs.creation import RunToCreate
from highway_engine.store.scheduling.claims import Claim, ClaimOrder, TenantLoad
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

RUNTIME = NATIVE
POLL_SECONDS = 0.25
CLAIM_BATCH = 100
RECONCILE_SECONDS = 10
OLDEST_EVERY = 10
"""In a backlog, one claim in this many ignores priorities, so that nobody starves."""


def _can_run(new: RunToCreate, registry: Registry, queues: Sequence[str]) -> bool:
    if new.placement.tickets or not (new.placement.queue in queues or EVERY_QUEUE in queues):
        return False
    is_known = new.run.definition_id is not None or new.run.workflow_name in registry.workflows
    return is_known and new.runtime == RUNTIME


class Worker:
    """Implements `worker_context.WorkerContext` and `store.runs.creation.LocalWorker`."""

    def __init__(
        self,
        store: Store,
        engine: EngineContext,
        load_program: ProgramLoader,
        capacity: Capacity,
        queues: Sequence[str] = (DEFAULT_QUEUE,),
    ) -> None:
        self.store = store
        self.engine = engine
        self.load_program = load_program
        self.draining = False
        self._capacity = capacity
        self._queues = queues
        self._id: int | None = None
        self._runs: dict[str, ActiveRun] = {}
        self._idle = RunCache(capacity.idle_runs, capacity.idle_bytes, self._evict)
        self._in_reserve: set[str] = set()
        self._with_tickets: set[str] = set()
        self._contended: set[str] = set()
        self._isolation = CrashIsolation()
        self._seek_suspect_at = 0.0
        self._reconcile_at = 0.0
        self._work = asyncio.Event()
        self._full = False
        self._backlog = False
        self._claims_in_backlog = 0
        notify = partial(store.notifier.notify, WORK)
        self._heartbeat = Heartbeat(store, RUNTIME, self._on_registered, notify, self._queues)
        self.name = self._heartbeat.name

    @asynccontextmanager
    async def working(self) -> AsyncIterator[Self]:
        await retry_unavailable(self.store.claims.recheck_parked)
        self.store.notifier.listen(WORK, self._work.set)
        self.store.creator.local_worker = self
        self.store.permits.on_called = self._on_called
        self.store.control.piggyback = self._piggyback
        # After a failover it may again own runs that it had released.
        self.store.failover.on_change = self.recheck_ownership
        async with self._heartbeat.beating():
            try:
                async with running(self._claim_work, self._poll, self.store.permits.run):
                    yield self
                    await self._drain()
            finally:
                if self.store.creator.local_worker is self:
                    self.store.creator.local_worker = self.store.control.piggyback = None
                self._drop_runs()

    @property
    def busy_runs(self) -> int:
        return len(self._runs) - len(self._idle.run_ids)

    def mark(self, run_id: str, *, idle: bool) -> None:
        self._idle.take(run_id)
        if idle and (run := self._runs.get(run_id)):
            self._in_reserve.discard(run_id)
            if self.draining:
                run.release()
            else:
                self._idle.add(run_id, run.contents)
            self._on_slot_freed()

    def forget(self, run_id: str, run: object) -> None:
        if self._runs.get(run_id) is run:
            del self._runs[run_id]
            self._idle.forget(run_id)
            if run_id in self._with_tickets:
                self._with_tickets.remove(run_id)
                self.store.gates.wake()
            self._in_reserve.discard(run_id)
            self._on_slot_freed()

    def offer(self, batch: list[RunToCreate]) -> list[int | None]:
        """New runs do not overtake those that wait for a worker."""
        is_open = len(batch) <= self._free_slots and not (self._backlog or self.draining)
        return [
            self._id if is_open and _can_run(new, self.engine.registry, self._queues) else None
            for new in batch
        ]

    def take(self, worker_id: int, claim: Claim) -> None:
        if worker_id == self._id:
            if former := self._runs.get(claim.run.id):
                former.journal.close_after_rewind()  # a failover has lost its claim
            if claim.has_tickets:
                self._with_tickets.add(claim.run.id)
            run = self._runs[claim.run.id] = ActiveRun(self, claim)
            run.may_piggyback = claim.run.id not in self._contended

    def take_new(self, worker_id: int, new: RunToCreate) -> None:
        self.take(worker_id, Claim(new.run, new.started))

    def recheck_ownership(self) -> None:
        self._reconcile_at = 0

    async def _piggyback(self, append: Append) -> bool:
        run_id, (message,) = append.run_id, append.events
        run = self._runs[run_id] if run_id in self._idle.run_ids else None
        if not (run and run.may_piggyback and run.tenant_id == append.tenant_id):
            return False
        if (piggyback := run.piggyback(message, append.key)) is None:
            return False
        if events := await piggyback.committed:
            message.seq, message.at = piggyback.message.seq, piggyback.message.at
            self.store.feed.keep_for_sender(run_id, events)
        else:  # the run is replayed, which must not happen for each of a flood of messages
            self._contended.add(run_id)
        return events is not None

    @property
    def _free_slots(self) -> int:
        return min(self._capacity.busy_runs - self.busy_runs, CLAIM_BATCH)

    def _on_registered(self, worker_id: int) -> None:
        if self._id is not None:
            logger.warning("This worker was taken for dead, and starts afresh.")
        self._drop_runs()
        self._id = self.store.permits.worker_id = worker_id
        self._work.set()

    def _on_called(self, run_id: str, step_id: str) -> None:
        if run := self._runs.get(run_id):
            run.on_called(step_id)

    async def _claim_work(self) -> None:
        while await self._work.wait():
            self._work.clear()
            self._full = self._free_slots <= 0
            if self._id is None or self.draining:
                continue
            try:
                if time.monotonic() >= self._reconcile_at:
                    await self._reconcile(self._id)
                await (self._fill_reserve if self._full else self._fill_slots)(self._id)
            except Unavailable:
                self.recheck_ownership()

    async def _fill_slots(self, worker_id: int) -> None:
        free, is_fair = max(self._free_slots, 0), self._backlog
        self._in_reserve.clear()  # they all fit within the limit now
        if is_fair:
            claims = await self._claim_fairly(worker_id, free)
        else:
            claims = await self._claim(worker_id, free, ClaimOrder.OLDEST)
        self._backlog = len(claims) == free
        if not self._backlog:
            self._claims_in_backlog = 0
        if self._backlog or is_fair:
            self._work.set()
        if time.monotonic() > self._seek_suspect_at and self._isolation.may_start_suspect:
            await self._claim_suspect(worker_id)

    async def _fill_reserve(self, worker_id: int) -> None:
        """Reserve slots are counted separately, since idle runs that wake may exceed any limit."""
        self._backlog = True
        if share := self._capacity.share_of_reserve(len(self._in_reserve)):
            claims = await self._claim_fairly(worker_id, min(share, CLAIM_BATCH), share)
            self._in_reserve |= {claim.run.id for claim in claims} & self._runs.keys()

    async def _claim_fairly(
        self, worker_id: int, limit: int, share: int | None = None
    ) -> list[Claim]:
        by_priority = (self._claims_in_backlog + 1) % OLDEST_EVERY > 0
        load = TenantLoad(self._busy_by_tenant(), share, by_priority)
        claims = await self._claim(worker_id, limit, ClaimOrder.FAIR, load)
        self._claims_in_backlog += bool(claims)
        return claims

    def _busy_by_tenant(self) -> Counter[str]:
        busy = self._runs.keys() - self._idle.run_ids
        return Counter(self._runs[run_id].tenant_id for run_id in busy)

    async def _reconcile(self, worker_id: int) -> None:
        """Release the runs that the database lists as this worker's, but that it does not have.

        A claim whose connection broke may commit at any later time, so this is repeated.
        """
        async with self.store.creator.lock:
            self._reconcile_at = time.monotonic() + RECONCILE_SECONDS
            self._contended.clear()
            await self.store.claims.release_others(worker_id, list(self._runs))

    async def _claim(
        self, worker_id: int, limit: int, order: ClaimOrder, load: TenantLoad | None = None
    ) -> list[Claim]:
        claims = await self.store.claims.claim(
            worker_id,
            RUNTIME,
            list(self.engine.registry.workflows),
            self.store.clock.now(),
            limit,
            order,
            load,
            self._queues,
        )
        for claim in claims:
            self.take(worker_id, claim)
        return claims

    async def _claim_suspect(self, worker_id: int) -> None:
        if claims := await self._claim(worker_id, 1, ClaimOrder.SUSPECT):
            self._isolation.start_suspect(partial(self._has_survived, claims[0].run.id))
        else:
            self._seek_suspect_at = time.monotonic() + POLL_SECONDS

    def _has_survived(self, run_id: str) -> bool:
        suspect = self._runs.get(run_id)
        return suspect is None or suspect.journal.made_progress

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._work.set()
            self._idle.expire(self._capacity.idle_seconds)
            self._idle.trim()

    async def _drain(self) -> None:
        """Start no more steps, and hand over each run as soon as its last one has finished."""
        self.draining = True
        self._idle.expire(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._capacity.drain_seconds):
                while self._runs:
                    await asyncio.sleep(0.01)

    def _evict(self, run_id: str) -> None:
        self._runs[run_id].release()

    def _on_slot_freed(self) -> None:
        if self._full:
            self._work.set()

    def _drop_runs(self) -> None:
        for run in list(self._runs.values()):
            run.journal.close()
