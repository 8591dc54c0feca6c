"""Schedules, and starting their runs."""

from collections.abc import Callable
from datetime import datetime
from hashlib import sha256

import msgspec

from highway_engine.core.clock import Clock
from highway_engine.core.cron import next_time
from highway_engine.core.errors import Conflict, EngineError, NotFound, Unavailable
from highway_engine.core.flow import queue_name
from highway_engine.core.limits import check_name
from highway_engine.core.runs import Identity, derive_id, is_uuid
from highway_engine.core.runtime import Runtime
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.schemas.schedules import Schedule, ScheduleSpec
from highway_engine.store.database.pool import Connection, Database, Row
from highway_engine.store.runs.admission import RunAdmission

_PUT = """
insert into schedules as s (
    tenant_id, name, cron, workflow_name, definition_id, inputs, timezone, max_active_runs,
    catchup, is_active, next_run_at, user_id, context, queue
) values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13::text::json, $14)
on conflict (tenant_id, name) do update set
    (cron, workflow_name, definition_id, inputs, timezone, max_active_runs, catchup, is_active)
        = ($3, $4, $5, $6, $7, $8, $9, s.is_active and $10),
    (user_id, context, queue) = (excluded.user_id, excluded.context, excluded.queue),
    next_run_at = case when (s.cron, s.timezone) = ($3, $7) then s.next_run_at else $11 end
returning *
"""

_LOCK_NAME = "select pg_advisory_xact_lock(hashtextextended('schedule/' || $1 || '/' || $2, 0))"
_NAMED = "select * from schedules where tenant_id = $1 and name = any($2)"

# Times that passed in a pause are skipped, and a start date that is still to come is kept.
# A paused schedule's error may say that a restore holds it. Pausing or resuming it clears that.
_SET_ACTIVE = """
update schedules set is_active = $4,
    next_run_at = case when is_active then next_run_at else greatest(next_run_at, $5) end,
    last_error = case when is_active then last_error end
where tenant_id = $1 and (name = $2 or id = $3) returning *
"""

# Tenants alternate, so that one's backlog of missed times delays no other's.
# A restored database fires nothing, since the original may have fired it already.
_DUE = """
select * from schedules where is_active and next_run_at <= $1
    and not exists (select from unhandled_restore)
order by row_number() over (partition by tenant_id order by next_run_at), next_run_at limit 100
"""

_ACTIVE_RUNS = """
select count(*) from (
    select run_id from schedule_runs where schedule_id = $1 and scheduled_for < $2
    order by scheduled_for desc limit 1000
) recent join runs on id = run_id where ended_at is null
"""

# Every worker may try; only the first finds the time unchanged.
_ADVANCE = """
with advanced as (
    update schedules set next_run_at = $3, last_error = $5 where id = $1 and next_run_at = $2
    returning id
)
insert into schedule_runs (schedule_id, scheduled_for, run_id)
select advanced.id, $2, runs.id from advanced, runs where runs.id = $4 on conflict do nothing
"""

SKIPPED = "A time was skipped, as earlier runs were still going."


def _schedule_of(row: Row) -> Schedule:
    fields = {
        "job_name": row["name"],
        "schedule_cron": row["cron"],
        "schedule_id": str(row["id"]),
        "definition_id": row["definition_id"] and str(row["definition_id"]),
        "inputs": decode(row["inputs"]),
        "context": row["context"] and decode(row["context"]),
    }
    return msgspec.convert({**row, **fields}, Schedule)


def _no_such_schedule(name_or_id: str) -> NotFound:
    return NotFound(f"There is no schedule '{name_or_id}'.")


def _digest(value: Json) -> str:
    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


async def _choose_name(
    connection: Connection,
    tenant_id: str,
    spec: ScheduleSpec,
    identity: Callable[[ScheduleSpec], Json],
) -> tuple[ScheduleSpec, Schedule | None]:
    """Return the spec under a name that no different schedule has, and what is stored there."""

    def digest_of(each: ScheduleSpec) -> str:
        return _digest([identity(each), each.user_id] if each.user_id else identity(each))

    asked, digest = check_name("A schedule's name", spec.job_name), digest_of(spec)
    derived = f"{asked:.240}-{digest}"
    await connection.execute(_LOCK_NAME, tenant_id, asked)
    rows = await connection.fetch(_NAMED, tenant_id, [asked, derived])
    found = {row["name"]: _schedule_of(row) for row in rows}
    is_taken = asked in found and digest_of(found[asked]) != digest
    name = derived if is_taken or derived in found else asked
    return msgspec.structs.replace(spec, job_name=name), found.get(name)


async def _put(
    db: "Database | Connection", tenant_id: str, spec: ScheduleSpec, start: datetime
) -> Schedule:
    whom = Identity.of(spec.user_id, spec.context)
    (row,) = await db.fetch(
        _PUT,
        tenant_id,
        check_name("A schedule's name", spec.job_name),
        spec.schedule_cron,
        spec.workflow_name,
        spec.definition_id,
        encode(spec.inputs),
        spec.timezone,
        spec.max_active_runs,
        spec.catchup,
        spec.is_active,
        next_time(spec.schedule_cron, spec.timezone, start),
        whom.user_id,
        whom.context_json,
        None if spec.queue is None else queue_name(spec.queue),
    )
    return _schedule_of(row)


class Schedules:
    def __init__(self, db: Database, admission: RunAdmission, clock: Clock) -> None:
        self._db = db
        self._admission = admission
        self._clock = clock

    async def put(self, tenant_id: str, spec: ScheduleSpec) -> Schedule:
        """Create the schedule, or replace the one with its name. A paused one stays paused."""
        return await _put(self._db, tenant_id, spec, self._clock.steady.now())

    async def add(self, tenant_id: str, spec: ScheduleSpec) -> Schedule:
        """Create the schedule, once. If a different one has its name, derive another name."""

        def identity(of: ScheduleSpec) -> Json:
            return of.workflow_name, of.definition_id, of.inputs, of.schedule_cron, of.timezone

        async with self._db.transaction() as connection:
            spec, same = await _choose_name(connection, tenant_id, spec, identity)
            if same and same.queue == spec.queue:
                return same
            spec = msgspec.structs.replace(same, queue=spec.queue) if same else spec
            return await _put(connection, tenant_id, spec, self._clock.steady.now())

    async def declare(self, tenant_id: str, spec: ScheduleSpec, start: datetime | None) -> Schedule:
        """Set the schedule that a definition declares. There is one for each set of inputs.

        With no inputs, as when a new version is stored, the existing schedule keeps its inputs.
        """

        def identity(of: ScheduleSpec) -> Json:
            return of.workflow_name, of.inputs if spec.inputs else None

        async with self._db.transaction() as connection:
            named, same = await _choose_name(connection, tenant_id, spec, identity)
            named.inputs = same.inputs if same else spec.inputs
            return await _put(connection, tenant_id, named, start or self._clock.steady.now())

    async def get(self, tenant_id: str, name_or_id: str) -> Schedule:
        return await self._one(
            "select * from schedules where tenant_id = $1 and (name = $2 or id = $3)",
            tenant_id,
            name_or_id,
        )

    async def change(self, schedule: Schedule, fields: JsonObject) -> Schedule:
        """Set these fields of its `ScheduleSpec`, and keep what the others are by now."""
        sql = "select * from schedules where id = $1 for update"
        async with self._db.transaction() as connection:
            if (row := await connection.fetchrow(sql, schedule.schedule_id)) is None:
                raise _no_such_schedule(schedule.job_name)
            spec = msgspec.structs.replace(_schedule_of(row), **fields)
            return await _put(connection, schedule.tenant_id, spec, self._clock.steady.now())

    async def set_active(self, schedule: Schedule, is_active: bool) -> Schedule:
        following = next_time(schedule.schedule_cron, schedule.timezone, self._clock.steady.now())
        return await self._one(
            _SET_ACTIVE, schedule.tenant_id, schedule.schedule_id, is_active, following
        )

    async def delete(self, tenant_id: str, name_or_id: str) -> Schedule:
        sql = "delete from schedules where tenant_id = $1 and (name = $2 or id = $3) returning *"
        return await self._one(sql, tenant_id, name_or_id)

    async def of_tenant(self, tenant_id: str) -> list[Schedule]:
        sql = "select * from schedules where tenant_id = $1 order by name"
        return [_schedule_of(row) for row in await self._db.fetch(sql, tenant_id)]

    async def due(self) -> list[Schedule]:
        return [_schedule_of(row) for row in await self._db.fetch(_DUE, self._clock.steady.now())]

    async def fire_due(self, runtime: Runtime) -> None:
        """Start a run for every time that has come."""
        while due := await self.due():
            for schedule in due:
                await self._fire(schedule, runtime)

    async def _fire(self, schedule: Schedule, runtime: Runtime) -> None:
        """The time determines the run's id, so any number of workers start it once."""
        tenant_id, limit = schedule.tenant_id, schedule.max_active_runs
        run_id = derive_id(schedule.schedule_id, schedule.next_run_at.isoformat())
        error = None
        try:
            this_time = schedule.schedule_id, schedule.next_run_at
            if limit and await self._db.fetchval(_ACTIVE_RUNS, *this_time) >= limit:
                raise Conflict(SKIPPED)
            name = schedule.definition_id or schedule.workflow_name
            whom = Identity.of(schedule.user_id, schedule.context)
            await self._admission.start_by_name(
                runtime, tenant_id, name, schedule.inputs, run_id, whom, queue=schedule.queue
            )
        except Unavailable:
            raise
        except EngineError as refusal:
            error = str(refusal)
        await self._advance(schedule, run_id, error)

    async def _advance(self, schedule: Schedule, run_id: str, error: str | None) -> None:
        now, fired = self._clock.steady.now(), schedule.next_run_at
        following = next_time(schedule.schedule_cron, schedule.timezone, fired)
        if following < now and not schedule.catchup:
            following = next_time(schedule.schedule_cron, schedule.timezone, now)
        await self._db.fetch(_ADVANCE, schedule.schedule_id, fired, following, run_id, error)

    async def _one(self, sql: str, tenant_id: str, name_or_id: str, *args: object) -> Schedule:
        as_id = name_or_id if is_uuid(name_or_id) else None
        row = await self._db.fetchrow(sql, tenant_id, name_or_id, as_id, *args)
        if row is None:
            raise _no_such_schedule(name_or_id)
        return _schedule_of(row)
