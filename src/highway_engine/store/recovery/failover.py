"""Notices that the database is another server now, and finds out what that one never received.

Only the processes that lived through the failover know. Each writes down what it misses, and each
worker then marks its row with the new timeline. Until all have, no unrepeatable step begins.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from highway_engine.core.errors import LogRewound, Unavailable
from highway_engine.store.database.pool import Database, retry_unavailable
from highway_engine.store.log.feed import Feed
from highway_engine.store.log.reader import Position
from highway_engine.store.recovery.lost_steps import LostSteps
from highway_engine.store.recovery.rewinds import Rewinds
from highway_engine.store.runs.parking import Parking

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
WAIT_SECONDS = 0.1
EXPIRY_SECONDS = 600

_STATE = """
select pg_postmaster_start_time(), current_timeline(), exists (select from lost_steps),
    (select coalesce(json_agg(w), '[]') from workers w),
    array(select id from workers where timeline <> current_timeline()),
    (select coalesce(max(steps_begun), 0) from workers where id = any($1))
"""

# A worker whose registration was lost may have run steps too, so the others must wait for it.
_RESTORE_WORKERS = """
insert into workers
select (json_populate_record(w, json_build_object('heartbeat_at', now()))).*
from json_populate_recordset(null::workers, $1) w on conflict do nothing
"""

_REPORT = """
update workers set timeline = current_timeline(), steps_begun = $2
where id = any($1) and pg_postmaster_start_time() = $3
"""


class _State(NamedTuple):
    server: datetime
    """When it started."""
    timeline: str
    has_lost_steps: bool
    workers: bytes
    unheard: list[int]
    """The workers that have yet to report."""
    steps_begun: int
    """How many unrepeatable steps this process had begun at its last report."""


def history_ahead_of_log() -> LogRewound:
    return LogRewound(
        "The database has lost the last events of this run, as a failover may, and Temporal's "
        "history cannot go back with it. Temporal's UI shows what the run had done. Cancel the "
        "run, and start another for what is left."
    )


class Failover:
    def __init__(
        self, db: Database, feed: Feed, lost_steps: LostSteps, rewinds: Rewinds, parking: Parking
    ) -> None:
        self._db = db
        self._feed = feed
        self._lost_steps = lost_steps
        self._rewinds = rewinds
        self._parking = parking
        self._known: _State | None = None
        self._recording: set[asyncio.Task[None]] = set()
        self._looking = asyncio.Lock()
        self._looked_at = 0.0
        self._doubt = asyncio.Event()
        self.worker_ids: list[int] = []
        """The ids that this process has had as a worker."""
        self.on_change: Callable[[], None] = lambda: None
        self.startup_writes: list[Callable[[], Awaitable[None]]] = []
        """What the process wrote at its start, and writes again in case it was lost."""
        self.is_clear = False
        """No step is known to be lost, and nothing since the last look suggests a failover."""

    async def run(self) -> None:
        expire_at = 0.0
        try:
            while True:
                with suppress(Unavailable):
                    state = await self._look()
                    if state.has_lost_steps and time.monotonic() > expire_at:
                        await self._lost_steps.expire()
                        expire_at = time.monotonic() + EXPIRY_SECONDS
                await asyncio.sleep(WAIT_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._doubt.wait()
        finally:
            for task in self._recording:
                task.cancel()

    def notice(self, server: datetime | None = None) -> None:
        """Be told which server has answered, or that something is amiss."""
        if self._known is None or server != self._known.server:
            self.is_clear = False
            self._doubt.set()

    async def catch_up(self) -> None:
        """Return once this process has written down what this server lacks."""
        await self._look()

    async def wait_for_workers(self) -> None:
        """Return once every worker has written down what this server lacks, or is found dead."""
        while (await self._look()).unheard:
            await asyncio.sleep(WAIT_SECONDS)

    async def has_happened(self) -> bool:
        """Whether the database has ever been through a promotion."""
        return int((await self._look()).timeline or "1", 16) > 1

    async def _look(self) -> _State:
        asked_at = time.monotonic()
        async with self._looking:
            if self._known and self._looked_at > asked_at:  # one look serves all who waited for it
                return self._known
            began_at = time.monotonic()
            self._doubt.clear()
            state = await self._read()
            if self._known and state.server != self._known.server:
                self.is_clear = False
                await self._take_stock(self._known, state)
                await self._report(state.server)
                self._known = state._replace(workers=self._known.workers)
                state = await self._read()
                if state.server != self._known.server:
                    raise Unavailable("The database has changed servers again. Try again shortly.")
            elif self._has_news(state):
                await self._report(state.server)
            await self._lost_steps.write()
            self._known, self._looked_at = state, began_at
            self.is_clear = not (state.unheard or state.has_lost_steps or self._doubt.is_set())
            return state

    def _has_news(self, state: _State) -> bool:
        """Another worker may have restored a row of ours since we reported."""
        is_awaited = any(worker_id in state.unheard for worker_id in self.worker_ids)
        return is_awaited or self._lost_steps.begun > state.steps_begun

    async def _read(self) -> _State:
        (row,) = await self._db.fetch(_STATE, self.worker_ids)
        return _State(*row)

    async def _report(self, server: datetime) -> None:
        await self._db.fetch(_REPORT, self.worker_ids, self._lost_steps.begun, server)

    async def _take_stock(self, old: _State, new: _State) -> None:
        await self._feed.verify(*self._feed.followed)
        self.on_change()
        rewound = await self._rewinds.find([Position(*seen) for seen in self._feed.recent])
        steps = 0
        if new.timeline != old.timeline or new.steps_begun < old.steps_begun:
            await self._db.fetch(_RESTORE_WORKERS, old.workers)
            steps = await self._lost_steps.find_lost(new.steps_begun)
            await self._lost_steps.write()
            for rewrite in self.startup_writes:
                await rewrite()
        if steps:
            logger.warning("The database has lost the record of %d unrepeatable steps.", steps)
        self._feed.forget({position for lost in rewound.values() for position in lost})
        for run_id, lost in rewound.items():
            task = asyncio.create_task(retry_unavailable(self._record, run_id, lost))
            self._recording.add(task)
            task.add_done_callback(self._recording.discard)
        if self._recording:  # but a locked run does not hold up the others
            await asyncio.wait(self._recording, timeout=POLL_SECONDS)

    async def _record(self, run_id: str, lost: list[Position]) -> None:
        if runtime := await self._rewinds.record(run_id, lost):
            logger.warning("The database has lost the last events of run %s.", run_id)
        if runtime == "temporal":  # its workflow hears of this, and goes on if it can
            await self._parking.park(run_id, history_ahead_of_log())
