"""Cron schedules."""

from contextlib import suppress
from uuid import uuid4

from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.schemas.schedules import (
    HistoryQuery,
    NewSchedule,
    Schedule,
    ScheduleChange,
    ScheduleHistory,
    ScheduleList,
    ScheduleSpec,
)
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.sources import find_target, is_inline, store_inline
from highway_engine.store.tenants.definitions import Target


@requires(Permission.MANAGE_WORKFLOWS)
async def create_schedule(
    ctx: RequestContext, request: NewSchedule, idempotency_key: str | None = None
) -> Schedule:
    """Start a workflow on a schedule. A name without `version_pin` follows its latest version."""
    if is_inline(request):
        _, stored = await store_inline(ctx, request, registered=True)
        target = Target(stored.workflow_name, stored.definition_id)
    else:
        target = await find_target(ctx, request, request.version_pin)
    follows_name = request.workflow_name and not request.version_pin
    spec = ScheduleSpec(
        job_name=request.job_name or idempotency_key or f"{target.name[:200]}-{uuid4().hex[:8]}",
        schedule_cron=request.schedule_cron,
        workflow_name=target.name,
        definition_id=None if follows_name else target.definition_id,
        inputs=request.inputs or {},
        timezone=request.timezone,
        max_active_runs=request.max_active_runs,
        catchup=request.catchup,
        user_id=request.user_id,
        context=request.context or None,
    )
    if idempotency_key and not request.job_name:
        with suppress(NotFound):
            return _check_same(await ctx.store.schedules.get(ctx.tenant_id, spec.job_name), spec)
    return await ctx.store.schedules.put(ctx.tenant_id, spec)


def _check_same(schedule: Schedule, spec: ScheduleSpec) -> Schedule:
    fields = set(ScheduleSpec.__struct_fields__) - {"is_active"}
    if any(getattr(schedule, field) != getattr(spec, field) for field in fields):
        raise Conflict(
            f"This idempotency key names the schedule '{schedule.job_name}', which another request "
            "made. Use a new key, or give `job_name` to replace it."
        )
    return schedule


@requires(Permission.VIEW_WORKFLOWS)
async def list_schedules(ctx: RequestContext) -> ScheduleList:
    """List schedules."""
    return ScheduleList(await ctx.store.schedules.of_tenant(ctx.tenant_id))


@requires(Permission.VIEW_WORKFLOWS)
async def get_schedule_history(
    ctx: RequestContext, schedule: str, query: HistoryQuery
) -> ScheduleHistory:
    """List the runs that a schedule has started, newest first."""
    found = await ctx.store.schedules.get(ctx.tenant_id, schedule)
    return ScheduleHistory(await ctx.store.schedules.history(found.schedule_id, query.limit))


@requires(Permission.VIEW_WORKFLOWS)
async def get_schedule(ctx: RequestContext, schedule: str) -> Schedule:
    """Get a schedule by its name or id."""
    return await ctx.store.schedules.get(ctx.tenant_id, schedule)


@requires(Permission.MANAGE_WORKFLOWS)
async def change_schedule(ctx: RequestContext, schedule: str, request: ScheduleChange) -> Schedule:
    """Pause or resume a schedule. Times that pass while it is paused are skipped."""
    found = await ctx.store.schedules.get(ctx.tenant_id, schedule)
    return await ctx.store.schedules.set_active(found, request.is_active)


@requires(Permission.MANAGE_WORKFLOWS)
async def delete_schedule(ctx: RequestContext, schedule: str) -> Schedule:
    """Delete a schedule. The runs that it has started continue."""
    return await ctx.store.schedules.delete(ctx.tenant_id, schedule)
