"""A tenant's use of models."""

from highway_engine.chat.protocol import SUMMARY
from highway_engine.core.access import Permission
from highway_engine.schemas.usage import AgentRun, AgentRunQuery, AgentRuns, TenantUsage, UsageQuery
from highway_engine.service.context import RequestContext, requires
from highway_engine.store.runs.queries import Run, RunFilter
from highway_engine.tools.http import as_text

_SUMMARY_LENGTH = 500


@requires(Permission.VIEW_WORKFLOWS)
async def list_agent_runs(ctx: RequestContext, query: AgentRunQuery) -> AgentRuns:
    """List the runs that have called a model, themselves or through a child, newest first."""
    runs = await ctx.store.runs.find(ctx.tenant_id, RunFilter(used_model=True), query.limit)
    return AgentRuns([await _describe(ctx, run) for run in runs])


@requires(Permission.VIEW_WORKFLOWS)
async def get_usage(ctx: RequestContext, query: UsageQuery) -> TenantUsage:
    """Get model calls and tokens by day (UTC) and model."""
    limit, used = await ctx.store.usage.budget(ctx.tenant_id)
    return TenantUsage(limit, used, await ctx.store.usage.of_tenant(ctx.tenant_id, query.days))


async def _describe(ctx: RequestContext, run: Run) -> AgentRun:
    info = run.info
    summary = (await ctx.store.events.variables(info.id, SUMMARY)).get(SUMMARY)
    if not summary and run.has_ended:
        run = await ctx.store.runs.describe(ctx.tenant_id, info.id)
        summary = run.error["message"] if run.error else run.result and run.result["output"]
    return AgentRun(
        info.id,
        info.workflow_name,
        run.status,
        run.created_at,
        run.ended_at,
        as_text(summary)[:_SUMMARY_LENGTH] or None,
        await ctx.store.usage.of_run(info.id),
    )
