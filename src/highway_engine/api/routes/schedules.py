"""Cron schedules."""

from contextlib import suppress
from typing import Annotated
from uuid import uuid4

import msgspec

from highway_engine.api.routes.submit import Source, check_source, find_target, store_definition
from highway_engine.api.routing import Call, route
from highway_engine.api.views import PageSize, Version
from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.schemas.schedules import Firing, Schedule, ScheduleSpec
from highway_engine.store.tenants.definitions import Target


class NewSchedule(Source, kw_only=True, forbid_unknown_fields=True):
    schedule_cron: str
    timezone: str = "UTC"
    job_name: str | None = None
    """A schedule of the same name is replaced, and stays paused if it was."""
    version_pin: Version | None = None
    max_active_runs: Annotated[int, msgspec.Meta(ge=1, le=1000)] | None = None
    catchup: bool = False


class ScheduleChange(msgspec.Struct):
    is_active: bool


class ScheduleList(msgspec.Struct):
    schedules: list[Schedule]


class HistoryQuery(msgspec.Struct):
    limit: PageSize = 50


class ScheduleHistory(msgspec.Struct):
    history: list[Firing]


@route("POST", "/schedules", Permission.MANAGE_WORKFLOWS, status=201)
async def create_schedule(call: Call, body: NewSchedule) -> Schedule:
    """Start a workflow on a schedule. A name without `version_pin` follows its latest version."""
    if check_source(body):
        _, stored = await store_definition(call, body, registered=True)
        target = Target(stored.workflow_name, stored.definition_id)
    else:
        target = await find_target(call, body, body.version_pin)
    follows_name = body.workflow_name and not body.version_pin
    plan = ScheduleSpec(
        job_name=body.job_name or call.idempotency_key or f"{target.name[:200]}-{uuid4().hex[:8]}",
        schedule_cron=body.schedule_cron,
        workflow_name=target.name,
        definition_id=None if follows_name else target.definition_id,
        inputs=body.inputs or {},
        timezone=body.timezone,
        max_active_runs=body.max_active_runs,
        catchup=body.catchup,
    )
    if call.idempotency_key and not body.job_name:
        with suppress(NotFound):
            return _if_same(await call.store.schedules.get(call.tenant_id, plan.job_name), plan)
    return await call.store.schedules.put(call.tenant_id, plan)


def _if_same(schedule: Schedule, plan: ScheduleSpec) -> Schedule:
    fields = set(ScheduleSpec.__struct_fields__) - {"is_active"}
    if any(getattr(schedule, field) != getattr(plan, field) for field in fields):
        raise Conflict(
            f"This idempotency key names the schedule '{schedule.job_name}', which another request "
            "made. Use a new key, or give `job_name` to replace it."
        )
    return schedule


@route("GET", "/workflows/schedules", Permission.VIEW_WORKFLOWS)
@route("GET", "/schedules", Permission.VIEW_WORKFLOWS)
async def list_schedules(call: Call) -> ScheduleList:
    """List schedules."""
    return ScheduleList(await call.store.schedules.of_tenant(call.tenant_id))


@route("GET", "/schedules/{schedule:path}/history", Permission.VIEW_WORKFLOWS)
async def get_schedule_history(call: Call, schedule: str, query: HistoryQuery) -> ScheduleHistory:
    """List the runs that a schedule has started, newest first."""
    found = await get_schedule(call, schedule)
    return ScheduleHistory(await call.store.schedules.history(found.schedule_id, query.limit))


@route("GET", "/schedules/{schedule:path}", Permission.VIEW_WORKFLOWS)
async def get_schedule(call: Call, schedule: str) -> Schedule:
    """Get a schedule by its name or id."""
    return await call.store.schedules.get(call.tenant_id, schedule)


@route("PATCH", "/schedules/{schedule:path}", Permission.MANAGE_WORKFLOWS)
async def change_schedule(call: Call, schedule: str, body: ScheduleChange) -> Schedule:
    """Pause or resume a schedule. Times that pass while it is paused are skipped."""
    return await call.store.schedules.set_active(await get_schedule(call, schedule), body.is_active)


@route("POST", "/workflows/schedules/{schedule:path}/cancel", Permission.MANAGE_WORKFLOWS)
@route("DELETE", "/schedules/{schedule:path}", Permission.MANAGE_WORKFLOWS)
async def delete_schedule(call: Call, schedule: str) -> Schedule:
    """Delete a schedule. The runs that it has started go on."""
    return await call.store.schedules.delete(call.tenant_id, schedule)
