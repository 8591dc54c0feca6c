"""Finding and controlling runs."""

from datetime import UTC, datetime, timedelta

from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import check_name
from highway_engine.core.runs import Status
from highway_engine.schemas.common import Deleted
from highway_engine.schemas.runs import (
    Cancellation,
    ForkOptions,
    NewRun,
    RetryOptions,
    RunList,
    RunQuery,
    RunView,
    Waiting,
)
from highway_engine.service.authorizer import AccessRule, Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.inputs import check_id, convert
from highway_engine.service.run_actions import actions_on
from highway_engine.service.visibility import run_views
from highway_engine.store.runs.queries import RunFilter
from highway_engine.store.search.terms import terms_to_find

CANCEL_WAIT_SECONDS = 1
_MOST_LISTED = 10_000  # of the runs that need attention


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.USER)
async def list_runs(ctx: RequestContext, query: RunQuery) -> RunList:
    """List runs, newest first, without their inputs and results. `q` searches what was said."""
    by, search = await _filter_of(ctx, query), query.search.strip()
    if by.terms or search or by.only_conversations:
        await ctx.store.indexer.catch_up(ctx.tenant_id, by.user_id)
    if search:
        runs = await ctx.store.lookup.find(
            ctx.tenant_id, search, by, query.page_size + 1, query.offset
        )
    else:
        runs = await ctx.store.runs.find(ctx.tenant_id, by, query.page_size + 1, query.offset)
    page = runs[: query.page_size]
    cursor = None
    if len(runs) > len(page):
        cursor = f"{page[-1].created_at:%Y-%m-%dT%H:%M:%S.%f}Z_{page[-1].info.id}"
    return RunList(await run_views(ctx, page), cursor)


@requires(Permission.VIEW_WORKFLOW_STATUS, ChatPermission.READ_CONVERSATION, on=Resource.RUN)
async def get_run(ctx: RequestContext, run_id: str, query: Waiting) -> RunView:
    """Get a run. With `wait`, wait up to that many seconds for it to end."""
    return await _describe(ctx, run_id, query.wait)


@requires(Permission.MANAGE_WORKFLOWS, on=Resource.RUN)
async def delete_run(ctx: RequestContext, run_id: str) -> Deleted:
    """Delete an ended run and its children, leaving no copy of their text."""
    await ctx.store.deletion.delete(await ctx.store.runs.get(ctx.tenant_id, run_id))
    return Deleted(run_id)


@requires(Permission.MANAGE_WORKFLOWS, on=Resource.RUN)
async def pause_run(ctx: RequestContext, run_id: str) -> RunView:
    """Pause a run. Running steps finish, no new ones start, and messages stay in its inbox."""
    await ctx.store.control.pause(ctx.tenant_id, run_id, ctx.principal.actor)
    return await _describe(ctx, run_id)


@requires(Permission.MANAGE_WORKFLOWS, on=Resource.RUN)
async def resume_run(ctx: RequestContext, run_id: str) -> RunView:
    """Continue a paused or parked run."""
    await ctx.store.control.resume(ctx.tenant_id, run_id, ctx.principal.actor)
    return await _describe(ctx, run_id)


@requires(Permission.CANCEL_WORKFLOWS, on=Resource.RUN)
async def cancel_run(ctx: RequestContext, run_id: str, request: Cancellation) -> RunView:
    """Stop a run's steps and children, and let it clean up.

    This waits up to a second for the run to end. A longer clean-up continues afterwards.
    """
    reason = request.reason or ""
    await ctx.store.control.cancel(
        ctx.tenant_id, run_id, reason, ctx.principal.actor, force=request.force
    )
    return await _describe(ctx, run_id, CANCEL_WAIT_SECONDS)


# A run token can neither retry nor fork, since the new run would be outside its scope.
@requires(Permission.RETRY_WORKFLOWS)
async def retry_run(
    ctx: RequestContext, run_id: str, request: RetryOptions, idempotency_key: str | None = None
) -> NewRun:
    """Try a failed run again, as a new run.

    If a step's failure ended it, the new run keeps the finished steps and goes on from that one.
    Otherwise it starts afresh, which needs `from_start` if it could repeat a step's effect.
    Without `from_start` a run is retried only once, and a repeated request returns that retry.
    """
    new_id, is_resumed = await ctx.store.admission.retry(
        ctx.engine.runtime, ctx.tenant_id, run_id, idempotency_key, from_start=request.from_start
    )
    if is_resumed:
        return _new_run(run_id, new_id, "The new run goes on from the step that failed.")
    return _new_run(run_id, new_id, "The new run starts afresh.")


@requires(Permission.RETRY_WORKFLOWS)
async def fork_run(
    ctx: RequestContext, run_id: str, request: ForkOptions, idempotency_key: str | None = None
) -> NewRun:
    """Start a new run that keeps the history before a step, and runs again from that step.

    It asks again for an approval whose call will run again.
    """
    step_id = request.step_id
    new_id = await ctx.store.admission.fork(
        ctx.engine.runtime, ctx.tenant_id, run_id, idempotency_key, step_id, force=request.force
    )
    return _new_run(run_id, new_id, f"The new run goes on from step '{step_id}'.")


async def _filter_of(ctx: RequestContext, query: RunQuery) -> RunFilter:
    by = RunFilter(only_conversations=query.conversations)
    if query.workflow_name is not None:
        by.workflow_names = [query.workflow_name]
    user_id = ctx.principal.user_meant(query.user_id)
    by.user_id = None if user_id is None else check_name("user_id", user_id)
    by.only_roots = bool(ctx.principal.user_id)
    if query.status:
        by.statuses = convert(query.status.split(","), list[Status], "The status")
    if query.parent_run_id:
        by.parent_id = check_id("parent_run_id", query.parent_run_id)
    if query.days:
        by.since = ctx.store.clock.steady.now() - timedelta(days=query.days)
    if query.cursor:
        at, _, run_id = query.cursor.partition("_")
        created_at = convert(at, datetime, "The cursor")
        if created_at.tzinfo is not UTC:
            raise InvalidInput("The cursor must be the `next_cursor` of an earlier page.")
        by.before = created_at, check_id("The cursor's end", run_id)
    if query.q.strip():
        by.terms = terms_to_find(query.q)
    if query.attention:
        await ctx.authorize(AccessRule(Permission.VIEW_WORKFLOWS), None)
        by.ids = await ctx.store.attention.run_ids(ctx.tenant_id, query.attention, _MOST_LISTED)
    return by


async def _describe(ctx: RequestContext, run_id: str, wait: float = 0) -> RunView:
    run = await ctx.wait_for_end(await ctx.store.runs.describe(ctx.tenant_id, run_id), wait)
    (view,) = await run_views(ctx, [run])
    view.actions = actions_on(ctx, run)
    return view


def _new_run(original_id: str, new_id: str, message: str) -> NewRun:
    return NewRun(original_id, new_id, new_id, new_id, message)
