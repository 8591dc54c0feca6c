"""Holding the work in a restored database until an operator releases it.

A backup knows nothing of what was done after it was made, so its runs would do that again, its
schedules would fire again, and its webhooks would be sent again.

The row in `origin` says in which database and by which transaction it was written. In a restored
copy that no longer matches, which is how a restore is detected.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, EngineError, NotFound, Unavailable, describe
from highway_engine.core.events import WorkflowPaused
from highway_engine.core.values import encode
from highway_engine.store.database.pool import Connection, Database
from highway_engine.store.runs.control import RunControl
from highway_engine.store.scheduling.schedules import Schedules

logger = logging.getLogger(__name__)

WATCH_SECONDS = 1
_HOLD_SECONDS = 3600  # it rewrites every open run
_RELEASE_BATCH = 1000

_RUN_IS_HELD = (
    "This run is held because it was restored from a backup, and may repeat what it did after "
    "that backup was made. Check that, then resume or cancel it. `hwe release` resumes all."
)
_SCHEDULE_IS_HELD = "Held since a backup was restored. Resume it, or run `hwe release`."
_DELIVERY_IS_HELD = "Held since a backup was restored. `hwe release` sends it."

_FIRST_USE = """
insert into origin (fingerprint)
select concat_ws(' ', id, pg_current_xact_id()::xid) from database_identity on conflict do nothing
"""

# Processes that start together wait here for the first, and then match no row.
_ADOPT = """
update origin set fingerprint = concat_ws(' ', id, pg_current_xact_id()::xid) from database_identity
where is_only and fingerprint <> concat_ws(' ', id, origin.xmin) returning true
"""

_IS_RESTORED = "select exists (select from unhandled_restore)"

# A restore may commit statement by statement, and adds the keys last. A write before then could
# leave a row that one of them refuses.
_COUNT_KEYS = """
select count(*) from pg_constraint where contype in ('p', 'u', 'f') and conrelid in (
    select oid from pg_class
    where relnamespace = (select relnamespace from pg_class where oid = 'origin'::regclass)
)
"""

_FORGET_WORKERS = """
update runs set owner = null, epoch = epoch + 1 where owner is not null;
delete from workers
"""

# A hold is a pause that says why. Temporal has to be told of it, so its runs become due.
_HOLD_RUNS = """
with held as (
    update runs set status = 'paused', last_seq = last_seq + 1, barrier_seq = last_seq + 1,
        updated_at = $1, due_at = case when runtime <> 'native' then now() end
    where phase in ('active', 'parked') returning id, last_seq
)
insert into events (run_id, seq, at, type, name, payload)
select id, last_seq, $1, 'workflow_paused', 'restored', $2 from held
"""
_HOLD_SCHEDULES = "update schedules set is_active = false, last_error = $1 where is_active"
_HOLD_DELIVERIES = """
update deliveries set due_at = 'infinity', last_error = $1 where due_at is not null
"""

_HELD_RUNS = """
select tenant_id, id::text from runs r
where tenant_id in (select id from tenants) and phase = 'paused'
    and exists (select from held_runs where run_id = r.id)
limit $1
"""
_HELD_SCHEDULES = "select tenant_id, name from schedules where not is_active and last_error = $1"
_COUNT = """
select count(*) as runs,
    (select count(*) from schedules where not is_active and last_error = $1) as schedules,
    (select count(*) from deliveries where due_at = 'infinity') as deliveries
from runs r
where tenant_id in (select id from tenants) and phase = 'paused'
    and exists (select from held_runs where run_id = r.id)
"""
_RELEASE_DELIVERIES = """
update deliveries set due_at = now(), last_error = null where due_at = 'infinity'
"""


class Restored(EngineError):
    code = "restored"


class HeldCounts(NamedTuple):
    runs: int
    schedules: int
    deliveries: int

    def __str__(self) -> str:
        nouns = ("run", "runs"), ("schedule", "schedules"), ("webhook", "webhooks")
        counts = [f"{n:,} {noun[n != 1]}" for n, noun in zip(self, nouns, strict=True)]
        return "{}, {} and {}".format(*counts)

    @property
    def advice(self) -> str:
        return (
            f"Held: {self}. They may repeat what was done after the backup was made. Release one "
            "with `hwe runs resume ID` or `hwe schedules resume NAME`, or all with `hwe release`."
        )


class Holds:
    def __init__(
        self, db: Database, control: RunControl, schedules: Schedules, clock: Clock
    ) -> None:
        self._db = db
        self._control = control
        self._schedules = schedules
        self._clock = clock
        self._key_count = 0

    async def hold_if_restored(self) -> None:
        async with self._db.transaction() as connection:
            await connection.execute(_FIRST_USE, timeout=_HOLD_SECONDS)
            if await connection.fetchval(_ADOPT, timeout=_HOLD_SECONDS):
                await connection.execute(_FORGET_WORKERS, timeout=_HOLD_SECONDS)
                await _hold(connection, self._clock.now())
            self._key_count = await connection.fetchval(_COUNT_KEYS)

    async def watch(self) -> None:
        """Detect a restore while this process is running. Until then, no restored work starts."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(Unavailable):
                is_restored = await self._db.fetchval(_IS_RESTORED)
                if is_restored and await self._db.fetchval(_COUNT_KEYS) >= self._key_count:
                    await self.hold_if_restored()
                    logger.warning("The database was restored. %s", (await self.count()).advice)

    async def hold(self) -> HeldCounts:
        """Hold everything now. This is for a copy of the server's files, which is not detected."""
        async with self._db.transaction() as connection:
            await _hold(connection, self._clock.now())
        return await self.count()

    async def count(self) -> HeldCounts:
        (row,) = await self._db.fetch(_COUNT, _SCHEDULE_IS_HELD)
        return HeldCounts(**row)

    async def release(self) -> HeldCounts:
        """Returns what was held. A run or a schedule that a person had paused stays paused."""

        async def resume(tenant_id: str, run_id: str) -> None:
            with suppress(Conflict, NotFound):  # it was cancelled meanwhile
                await self._control.resume(tenant_id, run_id, "release")

        held = await self.count()
        await self._db.fetch(_RELEASE_DELIVERIES)
        while runs := await self._db.fetch(_HELD_RUNS, _RELEASE_BATCH):
            await asyncio.gather(*(resume(run["tenant_id"], run["id"]) for run in runs))
        for row in await self._db.fetch(_HELD_SCHEDULES, _SCHEDULE_IS_HELD):
            with suppress(NotFound):
                schedule = await self._schedules.get(row["tenant_id"], row["name"])
                await self._schedules.set_active(schedule, True)
        return held


async def _hold(connection: Connection, now: datetime) -> None:
    reason = encode(WorkflowPaused("restore", describe(Restored(_RUN_IS_HELD))))
    await connection.execute(_HOLD_RUNS, now, reason, timeout=_HOLD_SECONDS)
    await connection.execute(_HOLD_SCHEDULES, _SCHEDULE_IS_HELD)
    await connection.execute(_HOLD_DELIVERIES, _DELIVERY_IS_HELD, timeout=_HOLD_SECONDS)
