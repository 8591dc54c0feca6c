"""Holding the work in a restored database until an operator releases it.

A backup knows nothing of what was done after it was made, so its runs would do that again, its
schedules would fire again, and its webhooks would be sent again.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, EngineError, NotFound, Unavailable, describe
from highway_engine.core.values import encode
from highway_engine.store.database.origin import ADOPT, FIRST_USE, IS_LOADED, IS_RESTORED
from highway_engine.store.database.pool import Connection, Database
from highway_engine.store.runs.control import RunControl
from highway_engine.store.runs.queries import HOLD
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

_RUNS = f"""
runs r where tenant_id in (select id from tenants) and phase = 'paused' and exists ({HOLD})
"""
_SCHEDULES = "schedules where not is_active and last_error = $1"
_COUNT = f"""
select (select count(*) from {_RUNS}), (select count(*) from {_SCHEDULES}),
    (select count(*) from deliveries where due_at = 'infinity')
"""
_RELEASE_DELIVERIES = """
update deliveries set due_at = now(), last_error = null where due_at = 'infinity'
"""


class Restored(EngineError):
    code = "restored"


class Held(NamedTuple):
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

    async def hold_if_restored(self) -> None:
        async with self._db.transaction() as connection:
            await connection.execute(FIRST_USE, timeout=_HOLD_SECONDS)
            if await connection.fetchval(ADOPT, timeout=_HOLD_SECONDS):
                await connection.execute(_FORGET_WORKERS, timeout=_HOLD_SECONDS)
                await _hold(connection, self._clock.now())

    async def watch(self) -> None:
        """For a restore under a process that keeps running. No run is claimed until it is held."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(Unavailable):
                if await self._db.fetchval(f"select {IS_RESTORED} and {IS_LOADED}"):
                    await self.hold_if_restored()
                    logger.warning("The database was restored. %s", (await self.count()).advice)

    async def hold(self) -> Held:
        """For a copy of the server's files, which nothing tells from the original."""
        async with self._db.transaction() as connection:
            await _hold(connection, self._clock.now())
        return await self.count()

    async def count(self) -> Held:
        (row,) = await self._db.fetch(_COUNT, _SCHEDULE_IS_HELD)
        return Held(*row)

    async def release(self) -> Held:
        """Returns what was held. A run or a schedule that a person had paused stays paused."""

        async def resume(tenant_id: str, run_id: str) -> None:
            with suppress(Conflict, NotFound):  # it was cancelled meanwhile
                await self._control.resume(tenant_id, run_id, "release")

        held = await self.count()
        await self._db.fetch(_RELEASE_DELIVERIES)
        some_runs = f"select tenant_id, id::text from {_RUNS} limit {_RELEASE_BATCH}"
        while runs := await self._db.fetch(some_runs):
            await asyncio.gather(*(resume(*run) for run in runs))
        schedules = f"select tenant_id, name from {_SCHEDULES}"
        for tenant_id, name in await self._db.fetch(schedules, _SCHEDULE_IS_HELD):
            with suppress(NotFound):
                await self._schedules.set_active(await self._schedules.get(tenant_id, name), True)
        return held


async def _hold(connection: Connection, now: datetime) -> None:
    reason = encode({"by": "restore", "error": describe(Restored(_RUN_IS_HELD))})
    await connection.execute(_HOLD_RUNS, now, reason, timeout=_HOLD_SECONDS)
    await connection.execute(_HOLD_SCHEDULES, _SCHEDULE_IS_HELD)
    await connection.execute(_HOLD_DELIVERIES, _DELIVERY_IS_HELD, timeout=_HOLD_SECONDS)
