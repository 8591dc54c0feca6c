"""What needs a person, and how runs have fared."""

from datetime import timedelta
from typing import get_args

from highway_engine.core.access import Permission
from highway_engine.schemas.overview import (
    Activity,
    ActivityQuery,
    ApprovalGroup,
    AttentionQuery,
    AttentionReport,
    RunGroup,
    ScheduleGroup,
)
from highway_engine.schemas.runs import Attention
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.visibility import run_views
from highway_engine.store.runs.queries import RunFilter

_MOST_COUNTED = 1000
_PERIODS = {"minute": timedelta(minutes=1), "hour": timedelta(hours=1), "day": timedelta(days=1)}


@requires(Permission.VIEW_WORKFLOWS)
async def get_attention(ctx: RequestContext, query: AttentionQuery) -> AttentionReport:
    """Count what needs a person, and list the first few of each kind."""
    runs = {kind: await _run_group(ctx, kind, query.limit) for kind in get_args(Attention)}
    approvals = None
    if ctx.principal.may(Permission.VIEW_APPROVALS):
        age = timedelta(seconds=query.approval_age)
        old = await ctx.store.approvals.older_than(ctx.tenant_id, age, query.limit, _MOST_COUNTED)
        approvals = ApprovalGroup(*old)
    schedules = await ctx.store.firings.views(await ctx.store.schedules.of_tenant(ctx.tenant_id))
    failing = [schedule for schedule in schedules if schedule.is_failing]
    return AttentionReport(runs, approvals, ScheduleGroup(len(failing), failing[: query.limit]))


@requires(Permission.VIEW_WORKFLOWS)
async def get_activity(ctx: RequestContext, query: ActivityQuery) -> Activity:
    """Get how many runs began and failed, and how long they took, in each of the last periods."""
    span = ctx.store.clock.steady.now(), _PERIODS[query.period], query.periods
    return Activity(await ctx.store.activity.of_tenant(ctx.tenant_id, *span))


async def _run_group(ctx: RequestContext, kind: Attention, limit: int) -> RunGroup:
    ids = await ctx.store.attention.run_ids(ctx.tenant_id, kind, _MOST_COUNTED)
    if not ids[:limit]:
        return RunGroup(len(ids), [])
    runs = await ctx.store.runs.find(ctx.tenant_id, RunFilter(ids=ids[:limit]), limit)
    return RunGroup(len(ids), await run_views(ctx, runs))
