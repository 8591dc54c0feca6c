"""A tenant's use of models, and the limits on its users."""

from datetime import date

from highway_engine.chat.protocol import SUMMARY
from highway_engine.core.access import Permission
from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import check_name
from highway_engine.schemas.runs import RunView
from highway_engine.schemas.usage import (
    AgentRun,
    AgentRunQuery,
    AgentRuns,
    Grouping,
    Limits,
    LimitsInForce,
    TenantUsage,
    UsageQuery,
    UsageRow,
)
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.inputs import convert
from highway_engine.service.visibility import run_views
from highway_engine.store.runs.queries import RunFilter
from highway_engine.store.usage.limits import EVERY_USER
from highway_engine.tools.http import as_text

_SUMMARY_LENGTH = 500


@requires(Permission.VIEW_WORKFLOWS)
async def list_agent_runs(ctx: RequestContext, query: AgentRunQuery) -> AgentRuns:
    """List the runs that have called a model, themselves or through a child, newest first."""
    runs = await ctx.store.runs.find(ctx.tenant_id, RunFilter(used_model=True), query.limit)
    return AgentRuns([await _describe(ctx, run) for run in await run_views(ctx, runs)])


@requires(Permission.VIEW_WORKFLOWS)
async def get_usage(ctx: RequestContext, query: UsageQuery) -> TenantUsage:
    """Get model calls, tokens and cost, by day (UTC), model or user."""
    group_by = convert(query.group_by.split(","), list[Grouping], "group_by (day, model or user)")
    user_id = None if query.user_id is None else check_name("user_id", query.user_id)
    limit, today, used = await ctx.store.limits.of_tenant(ctx.tenant_id)
    until = query.until or today
    since = query.since or date.fromordinal(max(until.toordinal() - query.days + 1, 1))
    if since > until:
        raise InvalidInput(f"`since` is after `until`, which is {until}.")
    reports, scope = ctx.store.usage_reports, (ctx.tenant_id, (since, until), user_id)
    size = query.page_size
    rows = await reports.of_tenant(*scope, group_by, size + 1, (query.page - 1) * size)
    (total,) = await reports.of_tenant(*scope, [], 1) or [UsageRow(cost_usd=0)]
    return TenantUsage(limit, used, rows[:size], total, query.page + 1 if rows[size:] else None)


@requires(Permission.VIEW_WORKFLOWS)
async def get_limits(ctx: RequestContext, user_id: str) -> LimitsInForce:
    """Get the limits that apply to a user, and what they have spent."""
    return LimitsInForce(*await ctx.store.limits.of_user(ctx.tenant_id, user_id))


@requires(Permission.MANAGE_WORKFLOWS)
async def set_limits(ctx: RequestContext, user_id: str, request: Limits) -> LimitsInForce:
    """Replace a user's own budgets and rate limit."""
    await ctx.store.limits.set_for_user(ctx.tenant_id, user_id, request)
    return LimitsInForce(*await ctx.store.limits.of_user(ctx.tenant_id, user_id))


@requires(Permission.VIEW_WORKFLOWS)
async def get_default_limits(ctx: RequestContext) -> LimitsInForce:
    """Get the limits that apply to each user who has none of their own."""
    limits, _ = await ctx.store.limits.of_user(ctx.tenant_id, EVERY_USER)
    return LimitsInForce(limits, None)


@requires(Permission.MANAGE_WORKFLOWS)
async def set_default_limits(ctx: RequestContext, request: Limits) -> LimitsInForce:
    """Replace the limits that apply to each user who has none of their own."""
    await ctx.store.limits.set_for_user(ctx.tenant_id, EVERY_USER, request)
    return LimitsInForce(request, None)


async def _describe(ctx: RequestContext, run: RunView) -> AgentRun:
    run_id = run.workflow_run_id
    summary = (await ctx.store.events.variables(run_id, SUMMARY)).get(SUMMARY)
    if not summary and run.ended_at:
        ended = await ctx.store.runs.describe(ctx.tenant_id, run_id)
        summary = ended.error["message"] if ended.error else ended.result and ended.result["output"]
    return AgentRun(
        run_id,
        run.workflow_name,
        run.status,
        run.title,
        run.user_id,
        run.created_at,
        run.last_activity_at,
        run.ended_at,
        as_text(summary)[:_SUMMARY_LENGTH] or None,
        run.cost_usd,
        await ctx.store.usage_reports.of_run(run_id),
    )
