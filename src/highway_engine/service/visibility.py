"""Runs, events and approvals as a principal sees them. `chat.visibility` decides for a user."""

from collections.abc import AsyncIterator, Container

from msgspec.structs import replace

from highway_engine.chat.protocol import SENT_BY_USER
from highway_engine.chat.visibility import error_for_user, payload_for_user, result_for_user
from highway_engine.core.access import Permission
from highway_engine.core.events import (
    ApprovalRequested,
    ApprovalResolved,
    LogEvent,
    Payload,
    UpdateReplied,
)
from highway_engine.core.runs import Identity
from highway_engine.core.values import JsonObject, encode
from highway_engine.schemas.approvals import Approval
from highway_engine.schemas.queues import WaitingFor
from highway_engine.schemas.runs import RunView
from highway_engine.service.context import RequestContext
from highway_engine.service.principal import Principal
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.files.catalog import Owner
from highway_engine.store.flow.reports import RunFlow
from highway_engine.store.runs.queries import Run
from highway_engine.store.runs.summaries import RunLinks, RunSummary


async def visible(ctx: RequestContext, run_id: str, events: list[LogEvent]) -> list[LogEvent]:
    """The events that the token may read, with what it may not read removed from each."""
    if ctx.principal.may(Permission.VIEW_WORKFLOWS):
        return events
    allowed = [(event, p) for event in events if (p := payload_for_user(event)) is not None]
    answered = [payload.update_id for _, payload in allowed if isinstance(payload, UpdateReplied)]
    updates = ctx.store.events.scan_at(run_id, answered)
    users_updates = {e.seq async for e in updates if e.name in SENT_BY_USER} if answered else ()
    return [
        replace(event, data=encode(payload))
        for event, payload in allowed
        if await _belongs_to_chat(ctx, run_id, payload, users_updates)
    ]


async def visible_now(ctx: RequestContext, run_id: str, events: list[LogEvent]) -> list[LogEvent]:
    """`visible` for a stream, which must end if its token is revoked, but outlasts an outage."""
    await retry_unavailable(ctx.check_token)
    if ctx.principal.may(Permission.VIEW_WORKFLOWS):
        return events
    return await retry_unavailable(visible, ctx, run_id, events)


async def only_visible(
    ctx: RequestContext, run_id: str, events: AsyncIterator[LogEvent]
) -> AsyncIterator[LogEvent]:
    async for event in events:
        for shown in await visible(ctx, run_id, [event]):
            yield shown


async def run_views(ctx: RequestContext, runs: list[Run]) -> list[RunView]:
    """With their titles and costs."""
    ids = [run.info.id for run in runs]
    summaries = await ctx.store.summaries.of(ctx.tenant_id, ids)
    flows = await ctx.store.flow.of_runs([id for id in ids if summaries[id].has_flow])
    return [
        run_view(ctx.principal, run, summary=summaries[id], flow=flows.get(id))
        for id, run in zip(ids, runs, strict=True)
    ]


def run_view(
    principal: Principal,
    run: Run,
    warnings: list[JsonObject] | None = None,
    summary: RunSummary | None = None,
    flow: RunFlow | None = None,
) -> RunView:
    run = _visible_run(principal, run)
    links = _visible_links(principal, summary.links) if summary else RunLinks()
    flow = _visible_flow(principal, flow) if flow else RunFlow()
    return RunView(
        workflow_run_id=run.info.id,
        workflow_name=run.info.workflow_name,
        status=run.status,
        current_step=None if run.has_ended else run.current_step,
        inputs=run.inputs,
        result=run.result,
        error=run.error,
        progress={"events": run.last_seq},
        user_id=run.info.user_id,
        context=run.info.identity.context or None,
        parent_run_id=run.info.parent_id,
        definition_id=run.info.definition_id,
        runtime=run.runtime,
        created_at=run.created_at,
        updated_at=run.updated_at,
        ended_at=run.ended_at,
        last_seq=run.last_seq,
        title=summary.title if summary else None,
        last_activity_at=(summary and summary.last_message_at) or run.updated_at,
        cost_usd=summary.usage.cost_usd if summary else None,
        usage=summary.usage if summary else None,
        cancel_requested=None if run.has_ended else links.cancel_requested,
        origin=links.origin,
        successors=links.successors,
        schedule_id=links.schedule_id,
        unknown_outcomes=links.unknown_outcomes,
        staff=summary.staff if summary and not run.has_ended else None,
        queue=flow.queue,
        priority=flow.priority,
        waiting_for=None if run.has_ended else flow.waiting_for,
        warnings=warnings or None,
    )


def _visible_run(principal: Principal, run: Run) -> Run:
    """A chat's user sees only what a Python workflow that they may start has returned."""
    if not principal.is_scoped or principal.may(Permission.VIEW_WORKFLOW_STATUS):
        return run
    is_callable = run.info.definition_id is None and run.info.workflow_name in principal.workflows
    return replace(
        run,
        info=replace(run.info, identity=Identity(run.info.user_id)),
        inputs=None,
        result=result_for_user(run.result) if is_callable else None,
        current_step=None,
        error=run.error and error_for_user(run.error),
    )


def _visible_links(principal: Principal, links: RunLinks) -> RunLinks:
    """Other runs are outside a scoped token's reach, and a cancel's reason is for operators."""
    if not principal.is_scoped:
        return links
    if not principal.may(Permission.VIEW_WORKFLOW_STATUS):
        return RunLinks()
    return RunLinks(links.cancel_requested, unknown_outcomes=links.unknown_outcomes)


def _visible_flow(principal: Principal, flow: RunFlow) -> RunFlow:
    """A key's value may come from the context, which a chat's user is not shown."""
    if not principal.is_scoped or principal.may(Permission.VIEW_WORKFLOW_STATUS):
        return flow
    waiting = flow.waiting_for
    return RunFlow(waiting_for=waiting and WaitingFor(waiting.reason, "It waits for its turn."))


def file_reader(principal: Principal) -> Owner:
    """A user's token or a run token reads its own uploads, and the files of its conversations."""
    return Owner(principal.tenant_id, principal.user_id, principal.run_id)


def approval_for_user(approval: Approval) -> Approval:
    return replace(approval, arguments_schema=None)  # which says that there is nothing to edit


async def _belongs_to_chat(
    ctx: RequestContext, run_id: str, payload: Payload, users_updates: Container[int]
) -> bool:
    match payload:
        case UpdateReplied():
            return payload.update_id in users_updates
        case ApprovalRequested() | ApprovalResolved():
            return await ctx.store.approvals.chat_of(ctx.tenant_id, payload.approval_key) == run_id
    return True
