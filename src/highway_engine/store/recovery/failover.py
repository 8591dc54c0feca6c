"""Detects a failover to another server, and finds the commits that the new server never received.

Only the processes that were running during the failover know what was lost. Each records what it
finds missing, and each worker then marks its row with the new timeline. Until all have done so, no
unrepeatable step begins.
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
select pg_postmaster_start_time() as server, current_timeline() as timeline,
    exists (select from lost_steps) as has_lost_steps,
    (select coalesce(json_agg(w), '[]') from workers w) as workers,
    array(select id from workers where timeline <> current_timeline()) as unreported,
    (select coalesce(max(steps_begun), 0) from workers where id = any($1)) as steps_begun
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


class _ServerState(NamedTuple):
    server: datetime
    """The server's start time, which tells it from any other."""
    timeline: str
    has_lost_steps: bool
    workers: bytes
    unreported: list[int]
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
        self._known: _ServerState | None = None
        self._recording: set[asyncio.Task[None]] = set()
        self._checking = asyncio.Lock()
        self._checked_at = 0.0
        self._check_now = asyncio.Event()
        self.worker_ids: list[int] = []
        """The ids that this process has had as a worker."""
        self.on_change: Callable[[], None] = lambda: None
        self.startup_writes: list[Callable[[], Awaitable[None]]] = []
        """What the process wrote at its start, and writes again in case it was lost."""
        self.is_clear = False
        """No step is known to be lost, and nothing since the last check suggests a failover."""

    async def run(self) -> None:
        expire_at = 0.0
        try:
            while True:
                with suppress(Unavailable):
                    state = await self._check()
                    if state.has_lost_steps and time.monotonic() > expire_at:
                        await self._lost_steps.expire()
                        expire_at = time.monotonic() + EXPIRY_SECONDS
                await asyncio.sleep(WAIT_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._check_now.wait()
        finally:
            for task in self._recording:
                task.cancel()

    def notice(self, server: datetime | None = None) -> None:
        """Take note of which server has answered a write. None means that something went wrong."""
        if self._known is None or server != self._known.server:
            self.is_clear = False
            self._check_now.set()

    async def catch_up(self) -> None:
        """Return once this process has recorded what this server lacks."""
        await self._check()

    async def wait_for_workers(self) -> None:
        """Return once every worker has recorded what this server lacks, or is found dead."""
        while (await self._check()).unreported:
            await asyncio.sleep(WAIT_SECONDS)

    async def has_happened(self) -> bool:
        """Whether the database has ever been through a promotion."""
        return int((await self._check()).timeline or "1", 16) > 1

    async def _check(self) -> _ServerState:
        asked_at = time.monotonic()
        async with self._checking:
            if self._known and self._checked_at > asked_at:  # one check serves all who waited
                return self._known
            began_at = time.monotonic()
            self._check_now.clear()
            state = await self._read()
            if self._known and state.server != self._known.server:
                self.is_clear = False
                await self._record_losses(self._known, state)
                await self._report(state.server)
                self._known = state._replace(workers=self._known.workers)
                state = await self._read()
                if state.server != self._known.server:
                    raise Unavailable("The database has changed servers again. Try again shortly.")
            elif self._needs_report(state):
                await self._report(state.server)
            await self._lost_steps.write()
            self._known, self._checked_at = state, began_at
            self.is_clear = not (
                state.unreported or state.has_lost_steps or self._check_now.is_set()
            )
            return state

    def _needs_report(self, state: _ServerState) -> bool:
        """Another worker may have restored one of this process's rows since its last report."""
        is_awaited = any(worker_id in state.unreported for worker_id in self.worker_ids)
        return is_awaited or self._lost_steps.begun > state.steps_begun

    async def _read(self) -> _ServerState:
        (row,) = await self._db.fetch(_STATE, self.worker_ids)
        return _ServerState(**row)

    async def _report(self, server: datetime) -> None:
        await self._db.fetch(_REPORT, self.worker_ids, self._lost_steps.begun, server)

    async def _record_losses(self, old: _ServerState, new: _ServerState) -> None:
        await self._feed.verify(*self._feed.followed)
        self.on_change()
        rewound = await self._rewinds.find([Position(*seen) for seen in self._feed.recent])
        steps = 0
        if new.timeline != old.timeline or new.steps_begun < old.steps_begun:
            await self._db.fetch(_RESTORE_WORKERS, old.workers)
            steps = await self._lost_steps.find_lost(new.steps_begun)
            await self._lost_steps.write()
            for write in self.startup_writes:
                await write()
        if steps:
            logger.warning("The database has lost the record of %d unrepeatable steps.", steps)
        self._feed.forget({position for lost in rewound.values() for position in lost})
        for run_id, lost in rewound.items():
            task = asyncio.create_task(retry_unavailable(self._record, run_id, lost))
            self._recording.add(task)
            task.add_done_callback(self._recording.discard)
        if self._recording:  # with a time-out, so that a locked run does not delay the others
            await asyncio.wait(self._recording, timeout=POLL_SECONDS)

    async def _record(self, run_id: str, lost: list[Position]) -> None:
        if runtime := await self._rewinds.record(run_id, lost):
            logger.warning("The database has lost the last events of run %s.", run_id)
        if runtime == "temporal":  # its workflow is told, and continues if it can
            await self._parking.park(run_id, history_ahead_of_log())
