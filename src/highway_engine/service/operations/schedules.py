"""Cron schedules."""

from contextlib import suppress
from uuid import uuid4

from msgspec import UNSET
from msgspec.structs import asdict

from highway_engine.core.access import Permission
from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.flow import queue_name
from highway_engine.schemas.schedules import (
    HistoryQuery,
    NewSchedule,
    Schedule,
    ScheduleChange,
    ScheduleHistory,
    ScheduleList,
    ScheduleSpec,
    ScheduleView,
)
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.sources import find_target, is_inline, store_inline
from highway_engine.store.runs.admission import check_queue
from highway_engine.store.tenants.definitions import Target


@requires(Permission.MANAGE_WORKFLOWS)
async def create_schedule(
    ctx: RequestContext, request: NewSchedule, idempotency_key: str | None = None
) -> ScheduleView:
    """Start a workflow on a schedule. A name without `version_pin` follows its latest version."""
    queue = _checked_queue(ctx, request.queue)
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
        queue=queue,
    )
    if idempotency_key and not request.job_name:
        with suppress(NotFound):
            earlier = await ctx.store.schedules.get(ctx.tenant_id, spec.job_name)
            return await _view(ctx, _check_same(earlier, spec))
    return await _view(ctx, await ctx.store.schedules.put(ctx.tenant_id, spec))


def _checked_queue(ctx: RequestContext, name: str | None) -> str | None:
    queue = None if name is None else queue_name(name)
    check_queue(ctx.engine.runtime.name, queue)
    return queue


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
    schedules = await ctx.store.schedules.of_tenant(ctx.tenant_id)
    return ScheduleList(await ctx.store.firings.views(schedules))


@requires(Permission.VIEW_WORKFLOWS)
async def get_schedule_history(
    ctx: RequestContext, schedule: str, query: HistoryQuery
) -> ScheduleHistory:
    """List the runs that a schedule has started, newest first."""
    found = await ctx.store.schedules.get(ctx.tenant_id, schedule)
    return ScheduleHistory(await ctx.store.firings.of(found.schedule_id, query.limit, query.before))


@requires(Permission.VIEW_WORKFLOWS)
async def get_schedule(ctx: RequestContext, schedule: str) -> ScheduleView:
    """Get a schedule by its name or id."""
    return await _view(ctx, await ctx.store.schedules.get(ctx.tenant_id, schedule))


@requires(Permission.MANAGE_WORKFLOWS)
async def change_schedule(
    ctx: RequestContext, schedule: str, request: ScheduleChange
) -> ScheduleView:
    """Edit, pause or resume a schedule. Times that pass while it is paused are skipped."""
    found = await ctx.store.schedules.get(ctx.tenant_id, schedule)
    fields = {name: value for name, value in asdict(request).items() if value is not UNSET}
    is_active, version = fields.pop("is_active", None), fields.pop("version_pin", None)
    name = fields.pop("workflow_name", found.workflow_name)
    if name != found.workflow_name or request.version_pin is not UNSET:
        target = await ctx.store.definitions.resolve(ctx.tenant_id, name, version)
        fields["workflow_name"] = target.name
        fields["definition_id"] = None if target.is_latest else target.definition_id
    if request.queue is not UNSET:
        fields["queue"] = _checked_queue(ctx, request.queue)
    if fields:
        found = await ctx.store.schedules.change(found, fields)
    if is_active is not None:
        found = await ctx.store.schedules.set_active(found, is_active)
    return await _view(ctx, found)


@requires(Permission.MANAGE_WORKFLOWS)
async def delete_schedule(ctx: RequestContext, schedule: str) -> Schedule:
    """Delete a schedule. The runs that it has started continue."""
    return await ctx.store.schedules.delete(ctx.tenant_id, schedule)


async def _view(ctx: RequestContext, schedule: Schedule) -> ScheduleView:
    (view,) = await ctx.store.firings.views([schedule])
    return view
