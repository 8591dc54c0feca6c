"""A run's steps, which are read from its log."""

from collections import Counter
from datetime import datetime
from typing import Any, get_args

import msgspec

from highway_engine.core.access import Permission
from highway_engine.core.errors import NotFound
from highway_engine.core.events import EventType, LogEvent, inbox_name
from highway_engine.core.limits import MAX_LISTED_BYTES
from highway_engine.core.values import JsonObject
from highway_engine.schemas.events import (
    EventView,
)
from highway_engine.schemas.steps import (
    Resolution,
    Step,
    StepDetail,
    StepList,
    StepQuery,
    StepStatus,
    Trace,
)
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.views import run_view
from highway_engine.store.runs.queries import RunFilter

_STEP_TYPES = [type for type in EventType if type.startswith("step_")]


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_steps(ctx: RequestContext, run_id: str, query: StepQuery) -> StepList:
    """List steps with their attempts, in the order in which they began.

    Once a page holds 32 MB, further inputs and outputs are left out. Get those steps one by one.
    """
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    completed = await ctx.store.events.steps(run_id)
    statuses: dict[str, StepStatus] = dict.fromkeys(completed, "succeeded")
    others = await _steps(ctx, run_id, [step_id for step_id, done in completed.items() if not done])
    statuses |= {step.step_id: step.status for step in others}
    counts = Counter(statuses.values())
    wanted = [step_id for step_id, status in statuses.items() if query.status in (None, status)]
    page = wanted[query.offset : query.offset + query.page_size]
    return StepList(
        run_id,
        run.info.workflow_name,
        len(statuses),
        await _steps(ctx, run_id, page, room=MAX_LISTED_BYTES),
        **{status: counts[status] for status in get_args(StepStatus)},
    )


@requires(Permission.MANAGE_WORKFLOWS, on=Resource.RUN)
async def resolve_step(
    ctx: RequestContext, run_id: str, step: str, request: Resolution
) -> Resolution:
    """Say how a step that ended as `outcome_unknown` really ended, or have it run again."""
    resolution = {"step_id": step, **msgspec.structs.asdict(request), "by": ctx.principal.actor}
    await ctx.store.control.resolve(ctx.tenant_id, run_id, resolution)
    return request


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def get_step(ctx: RequestContext, run_id: str, step: str) -> StepDetail:
    """Get a step by its id, or the latest one with a name."""
    await ctx.store.runs.get(ctx.tenant_id, run_id)
    detail = None
    async for event in ctx.store.events.scan(run_id, types=_STEP_TYPES):
        payload = event.payload
        begins = event.type == EventType.STEP_STARTED and payload["attempt"] == 1
        if begins and step in (payload["step_id"], payload["name"]):
            detail = StepDetail(*_beginning(event, payload), checkpoint_data=None, events=[])
        if detail and detail.step_id == payload["step_id"]:
            detail.take(event, payload)
            detail.events.append(EventView.of(event))
    if detail is None:
        raise NotFound(f"Run {run_id} has no step '{step}'.")
    detail.checkpoint_data = detail.output
    return detail


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def get_trace(ctx: RequestContext, run_id: str) -> Trace:
    """Get a run's model and tool calls, its children, and the tokens that they all used."""
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    models = await ctx.store.usage.of_run(run_id)
    children = await ctx.store.runs.find(ctx.tenant_id, RunFilter(parent_id=run_id), 1000)
    spans = [step for step in await _steps(ctx, run_id) if step.kind != "internal"]
    totals = {
        "model_calls": sum(usage.calls for usage in models),
        "tool_calls": sum(step.kind == "tool" for step in spans),
        "input_tokens": sum(usage.input_tokens for usage in models),
        "output_tokens": sum(usage.output_tokens for usage in models),
        "latency_seconds": (run.updated_at - run.created_at).total_seconds(),
    }
    return Trace(totals, models, [run_view(child) for child in children], spans)


def _beginning(started: LogEvent, payload: JsonObject) -> tuple[str, str, str, Any, datetime]:
    return payload["step_id"], payload["name"], payload["kind"], payload["input"], started.at


async def _steps(
    ctx: RequestContext, run_id: str, ids: list[str] | None = None, room: int = 0
) -> list[Step]:
    """Some steps or all, with as many inputs and outputs as fit into `room` bytes."""
    if ids == []:
        return []
    names = ids and [*ids, *(inbox_name(EventType.STEP_RESOLVED, step_id) for step_id in ids)]
    steps: dict[str, Step] = {}
    async for event in ctx.store.events.scan(run_id, types=_STEP_TYPES, names=names):
        payload = event.payload
        step_id = payload["step_id"]
        if event.type == EventType.STEP_STARTED:
            steps.setdefault(step_id, Step(*_beginning(event, payload)))
        if step := steps.get(step_id):
            step.take(event, payload)
            if (room := room - len(event.data)) < 0:
                step.input, step.output, step.values_left_out = None, None, True
    return list(steps.values())
