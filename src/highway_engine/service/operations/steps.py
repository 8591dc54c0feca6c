"""A run's steps, which are read from its log."""

from collections.abc import AsyncIterator
from typing import get_args

from msgspec.structs import asdict

from highway_engine.core.access import Permission
from highway_engine.core.errors import NotFound
from highway_engine.core.events import (
    AttemptFailed,
    LogEvent,
    StepCompleted,
    StepResolved,
    StepStarted,
)
from highway_engine.core.limits import MAX_LISTED_BYTES
from highway_engine.core.step_state import STEP_TYPES, StepState, StepStatus, step_id_of
from highway_engine.schemas.events import EventView
from highway_engine.schemas.steps import (
    Attempt,
    Resolution,
    Settlement,
    Span,
    Step,
    StepDetail,
    StepList,
    StepQuery,
    Trace,
)
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires
from highway_engine.service.visibility import run_views
from highway_engine.store.runs.queries import RunFilter

MAX_TRACED_RUNS = 1000


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def list_steps(ctx: RequestContext, run_id: str, query: StepQuery) -> StepList:
    """List steps with their attempts, in the order in which they began.

    Once a page holds 32 MB, further inputs and outputs are left out. Get those steps one by one.
    """
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    counts, seqs = await ctx.store.steps.page(run_id, query.offset, query.page_size, query.status)
    return StepList(
        run_id,
        run.info.workflow_name,
        counts.total(),
        await _steps(ctx.store.events.scan_at(run_id, seqs), room=MAX_LISTED_BYTES),
        **{status: counts[status] for status in get_args(StepStatus)},
    )


@requires(Permission.MANAGE_WORKFLOWS, on=Resource.RUN)
async def resolve_step(
    ctx: RequestContext, run_id: str, step: str, request: Resolution
) -> Resolution:
    """Say how a step that ended as `outcome_unknown` really ended, or have it run again."""
    resolution = StepResolved(
        step, request.outcome, request.output, request.comment, ctx.principal.actor
    )
    await ctx.store.control.resolve(ctx.tenant_id, run_id, resolution)
    return request


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def get_step(ctx: RequestContext, run_id: str, step: str) -> StepDetail:
    """Get a step by its id, or the latest one with a name."""
    await ctx.store.runs.get(ctx.tenant_id, run_id)
    log, seqs = ctx.store.events, await ctx.store.steps.step(run_id, step)
    events: list[LogEvent] = []
    async for event in log.scan_at(run_id, seqs) if seqs else log.scan(run_id, types=STEP_TYPES):
        started = event.read_if(StepStarted)
        if started and started.attempt == 1 and step in (started.step_id, started.name):
            events = [event]
        elif events and step_id_of(event) == events[0].name:
            events.append(event)
    if not events:
        raise NotFound(f"Run {run_id} has no step '{step}'.")
    builder = _StepBuilder(events[0])
    for event in events:
        builder.apply(event)
    shown = [EventView.of(event) for event in events]
    return StepDetail(**asdict(builder.step), checkpoint_data=builder.step.output, events=shown)


@requires(Permission.VIEW_WORKFLOWS, on=Resource.RUN)
async def get_trace(ctx: RequestContext, run_id: str) -> Trace:
    """Get a run's model and tool calls, its children, and the tokens that they all used.

    Calls of sub-agents and other descendants are included, for the first 1,000 of those runs.
    """
    run = await ctx.store.runs.get(ctx.tenant_id, run_id)
    models = await ctx.store.usage_reports.of_run(run_id)
    used = (await ctx.store.summaries.of(ctx.tenant_id, [run_id]))[run_id].usage
    spans: list[Span] = []
    for each in (tree := [run]):  # which grows as children are found
        steps = await _steps(ctx.store.events.scan(each.info.id, types=STEP_TYPES))
        spans += [Span(**asdict(s), run_id=each.info.id) for s in steps if s.kind != "internal"]
        if room := MAX_TRACED_RUNS + 1 - len(tree):
            found = await ctx.store.runs.find(
                ctx.tenant_id, RunFilter(parent_id=each.info.id), room
            )
            tree += found
    spans.sort(key=lambda span: span.started_at)
    totals = {
        "model_calls": used.calls,
        "tool_calls": sum(step.kind == "tool" for step in spans),
        "input_tokens": used.input_tokens,
        "output_tokens": used.output_tokens,
        "cache_read_tokens": used.cache_read_tokens,
        "cache_write_tokens": used.cache_write_tokens,
        "cost_usd": used.cost_usd,
        "latency_seconds": (run.updated_at - run.created_at).total_seconds(),
    }
    return Trace(totals, models, await run_views(ctx, tree[1:]), spans)


class _StepBuilder:
    """Adds to a step's state what the API shows besides: its values, attempts and times."""

    def __init__(self, first: LogEvent) -> None:
        started = first.read(StepStarted)
        self.step = Step(started.step_id, started.name, started.kind, started.input, first.at)
        self._state = StepState()

    def apply(self, event: LogEvent) -> None:
        step, state = self.step, self._state
        state.apply(event)
        step.status, step.error = state.status, state.error
        if started := event.read_if(StepStarted):
            step.attempts.append(Attempt(started.attempt, started.worker, event.at))
            step.worker, step.retry_count = started.worker, len(step.attempts) - 1
        elif resolved := event.read_if(StepResolved):
            step.output, step.error = resolved.output, None  # its attempt keeps the error
            step.resolution = Settlement(resolved.outcome, resolved.by, resolved.comment, event.at)
        else:
            attempt = step.attempts[-1]
            attempt.ended_at = attempt.ended_at or event.at
            if completed := event.read_if(StepCompleted):
                step.output, step.has_checkpoint = completed.output, True
            elif event.type == AttemptFailed.type:
                attempt.error = state.error
            if state.ended_as:
                step.completed_at = event.at
                step.duration_seconds = (event.at - step.started_at).total_seconds()


async def _steps(events: AsyncIterator[LogEvent], room: int = 0) -> list[Step]:
    """The steps that these events tell of, with the inputs and outputs that fit in `room` bytes."""
    builders: dict[str, _StepBuilder] = {}
    async for event in events:
        step_id = step_id_of(event)
        if event.type == StepStarted.type and step_id not in builders:
            builders[step_id] = _StepBuilder(event)
        if builder := builders.get(step_id):
            builder.apply(event)
            if (room := room - len(event.data)) < 0:
                builder.step.input = builder.step.output = None
                builder.step.values_left_out = True
    return [builder.step for builder in builders.values()]
