"""Lets runs through the gates of their limits. Migration 0025 says how a gate works."""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta

from highway_engine.core.background import running
from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, NotFound, Unavailable
from highway_engine.store.database.notifier import GATES, WORK, Notifier
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.runs.control import RunControl

POLL = timedelta(seconds=0.25)
BUSY_PAUSE = timedelta(seconds=0.01)
SWEEP_SECONDS = 5

_DROPPED = """
select r.id::text, tenant_id, replaced_by::text
from (select * from tickets where state = 'dropped' order by number limit 200) t,
    lateral (select * from runs where id = t.run_id and ended_at is null offset 0) r
"""

_FORGET_STARTS = """
delete from rate_starts where (bucket, number) in (
    select bucket, number from rate_starts where reserved_for is null and expires_at < $1
    order by expires_at limit 5000 for update skip locked
) returning true
"""

# A gate settles its own starts when it needs them. These are the ones that none has needed.
_SETTLE_STARTS = """
select settle_starts(bucket, $1) from (
    select distinct bucket from rate_starts
    where reserved_for is not null and expires_at < $1::timestamptz - interval '1 minute' limit 1000
) stale where (select may_work_at_gates())
"""


class Gates:
    def __init__(self, db: Database, control: RunControl, notifier: Notifier, clock: Clock) -> None:
        self._db = db
        self._control = control
        self._notifier = notifier
        self._clock = clock
        self._woken = asyncio.Event()
        self._has_worked = asyncio.Event()

    def wake(self) -> None:
        """A run with tickets may have ended. Without this, the next poll would find out."""
        self._woken.set()

    async def run(self) -> None:
        self._notifier.listen(GATES, self.wake)
        async with running(self._cancel_dropped, self._sweep):
            while True:
                self._woken.clear()
                again_at = self._clock.now() + POLL
                with suppress(Unavailable):
                    again_at = min(again_at, await self._open_due() or again_at)
                if again_at > self._clock.now():
                    timer = self._clock.call_at(again_at, self.wake)
                    await self._woken.wait()
                    timer.cancel()

    async def _open_due(self) -> datetime | None:
        """When to look again."""
        due_at: datetime | None = await self._db.fetchval("select due_at from next_gate_time")
        now = self._clock.now()
        if due_at is None or due_at > now:
            return due_at
        if not await self._db.fetchval("select open_gates($1)", now):
            return now + BUSY_PAUSE  # another process is at work
        self._notifier.notify(WORK)
        self._has_worked.set()
        return now

    async def _cancel_dropped(self) -> None:
        """A dropped ticket stays until its run has ended, so a crash here loses nothing."""
        while await self._has_worked.wait():
            self._has_worked.clear()
            with suppress(Unavailable):
                if dropped := await self._db.fetch(_DROPPED):
                    await asyncio.gather(*map(self._cancel, dropped))
                    self.wake()

    async def _cancel(self, run: Row) -> None:
        """The run has not begun, so it has nothing to clean up."""
        newer = run["replaced_by"]
        reason = f"The newer run {newer} replaced it." if newer else ""
        with suppress(Conflict, NotFound):
            by = "debounce" if newer else "engine"
            await self._control.cancel(run["tenant_id"], run["id"], reason, by, force=True)

    async def _sweep(self) -> None:
        while True:
            self._has_worked.set()  # for tickets that a process dropped just before it died
            with suppress(Unavailable):
                await self._db.fetch(_SETTLE_STARTS, self._clock.now())
                while await self._db.fetch(_FORGET_STARTS, self._clock.now()):
                    pass
            await asyncio.sleep(SWEEP_SECONDS)
