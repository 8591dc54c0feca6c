"""The runs that schedules have started, and how those have fared."""

from datetime import datetime

from msgspec.structs import asdict

from highway_engine.core.values import decode
from highway_engine.schemas.schedules import Firing, Schedule, ScheduleView
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.scheduling.schedules import SKIPPED

_LATEST = """
select schedule_id::text, scheduled_for, run_id::text, status, ended_at, error_payload
from unnest($1::uuid[]) as wanted (id), lateral (
    select * from schedule_runs
    where schedule_id = wanted.id and scheduled_for < coalesce($3, 'infinity'::timestamptz)
    order by scheduled_for desc limit $2
) firing, lateral (select * from runs where id = run_id offset 0) r,
run_error(r.id, r.status, r.last_seq)
order by scheduled_for desc
"""

# Reads back from the newest run, and only as far as the first that has completed.
_HEALTH = """
with recursive streak (id, scheduled_for, status, length) as (
    select unnest($1::uuid[]), 'infinity'::timestamptz, '', 0
    union all
    select s.id, earlier.scheduled_for, (select status from runs where id = run_id), length + 1
    from streak s, lateral (
        select * from schedule_runs where schedule_id = s.id and scheduled_for < s.scheduled_for
        order by scheduled_for desc limit 1
    ) earlier
    where s.status <> 'completed' and length < 100
)
select id::text, count(*) filter (where status in ('failed', 'parked')) as failures, (
    select version from definitions
    where id = (select definition_id from schedules where id = streak.id)
) from streak group by streak.id
"""


class Firings:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def of(self, schedule_id: str, limit: int, before: datetime | None) -> list[Firing]:
        """Newest first."""
        rows = await self._db.fetch(_LATEST, [schedule_id], limit, before)
        return [_firing_of(row) for row in rows]

    async def views(self, schedules: list[Schedule]) -> list[ScheduleView]:
        ids = [schedule.schedule_id for schedule in schedules]
        latest = await self._db.fetch(_LATEST, ids, 1, None)
        last = {row["schedule_id"]: _firing_of(row) for row in latest}
        health = {row["id"]: row for row in await self._db.fetch(_HEALTH, ids)}
        return [_view(s, last.get(s.schedule_id), health[s.schedule_id]) for s in schedules]


def _firing_of(row: Row) -> Firing:
    error = row["error_payload"] and decode(row["error_payload"])["error"]
    return Firing(row["scheduled_for"], row["run_id"], row["status"], row["ended_at"], error)


def _view(schedule: Schedule, last_run: Firing | None, health: Row) -> ScheduleView:
    was_refused = schedule.last_error not in (None, SKIPPED)
    return ScheduleView(
        **asdict(schedule),
        version_pin=health["version"],
        last_run=last_run,
        failures_in_a_row=health["failures"],
        is_failing=schedule.is_active and (was_refused or health["failures"] > 0),
    )
