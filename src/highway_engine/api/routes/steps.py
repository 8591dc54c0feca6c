"""A run's steps, as its log tells them."""

from collections import Counter
from datetime import datetime
from typing import Any, Literal, get_args

import msgspec

from highway_engine.api.routing import Call, route
from highway_engine.api.views import EventView, Paged, PageSize, RunView
from highway_engine.core.access import Permission
from highway_engine.core.errors import Failure, NotFound
from highway_engine.core.events import EventType, LogEvent, inbox_name
from highway_engine.core.limits import MAX_LISTED_BYTES
from highway_engine.core.values import JsonObject
from highway_engine.schemas.usage import ModelUsage
from highway_engine.store.runs.queries import RunFilter

_STEP_TYPES = [type for type in EventType if type.startswith("step_")]


StepStatus = Literal["running", "sleeping", "succeeded", "failed", "cancelled", "outcome_unknown"]


class Attempt(msgspec.Struct):
    attempt: int
    worker: str
    started_at: datetime
    ended_at: datetime | None = None
    """Null while it runs, and if its worker was lost."""
    error: Failure | None = None


class Step(msgspec.Struct):
    step_id: str
    step_name: str
    kind: str
    input: Any
    started_at: datetime
    status: StepStatus = "running"
    completed_at: datetime | None = None
    duration_seconds: float | None = None
    retry_count: int = 0
    has_checkpoint: bool = False
    worker: str = ""
    output: Any = None
    values_left_out: bool = False
    """`input` and `output` are null only to keep this answer small."""
    error: Failure | None = None
    attempts: list[Attempt] = msgspec.field(default_factory=list)

    def take(self, event: LogEvent, payload: JsonObject) -> None:
        if event.type == EventType.STEP_STARTED:
            self.attempts.append(Attempt(payload["attempt"], payload["worker"], event.at))
            self.status, self.worker = "running", payload["worker"]
            self.retry_count = len(self.attempts) - 1
            return
        if event.type == EventType.STEP_RESOLVED:
            self.status = "succeeded" if payload["outcome"] == "completed" else "failed"
            self.output = payload["output"]
            return
        self.attempts[-1].ended_at = self.attempts[-1].ended_at or event.at
        if event.type == EventType.STEP_COMPLETED:
            self.status, self.has_checkpoint = "succeeded", True
            self.output, self.error = payload["output"], None
        elif event.type == EventType.STEP_CANCELLED:
            self.status = "outcome_unknown" if payload["outcome_unknown"] else "cancelled"
        else:
            self.error = self.attempts[-1].error = payload["error"]
            if payload["retry_at"]:
                self.status = "sleeping"
                return
            unknown = payload["error"]["code"] == "outcome_unknown"
            self.status = "outcome_unknown" if unknown else "failed"
        self.completed_at = event.at
        self.duration_seconds = (event.at - self.started_at).total_seconds()


class StepQuery(Paged, kw_only=True):
    page_size: PageSize = 1000
    status: StepStatus | None = None


class StepList(msgspec.Struct):
    workflow_run_id: str
    workflow_name: str
    total_steps: int
    steps: list[Step]
    running: int
    sleeping: int
    succeeded: int
    failed: int
    cancelled: int
    outcome_unknown: int


class StepDetail(Step, kw_only=True):
    checkpoint_data: Any
    events: list[EventView]


class Resolution(msgspec.Struct, forbid_unknown_fields=True):
    outcome: Literal["completed", "failed", "retry"]
    output: Any = None
    comment: str = ""


class Trace(msgspec.Struct):
    totals: dict[str, float]
    models: list[ModelUsage]
    agents: list[RunView]
    spans: list[Step]


@route("GET", "/workflows/{run_id}/steps", Permission.VIEW_WORKFLOWS)
async def list_steps(call: Call, run_id: str, query: StepQuery) -> StepList:
    """List steps with their attempts, in the order in which they began.

    Once a page holds 32 MB, further inputs and outputs are left out. Get those steps one by one.
    """
    run = await call.store.runs.get(call.tenant_id, run_id)
    completed = await call.store.events.steps(run_id)
    statuses: dict[str, StepStatus] = dict.fromkeys(completed, "succeeded")
    others = await _steps(
        call, run_id, [step_id for step_id, done in completed.items() if not done]
    )
    statuses |= {step.step_id: step.status for step in others}
    counts = Counter(statuses.values())
    wanted = [step_id for step_id, status in statuses.items() if query.status in (None, status)]
    page = wanted[query.offset : query.offset + query.page_size]
    return StepList(
        run_id,
        run.info.workflow_name,
        len(statuses),
        await _steps(call, run_id, page, room=MAX_LISTED_BYTES),
        **{status: counts[status] for status in get_args(StepStatus)},
    )


@route("POST", "/workflows/{run_id}/steps/{step:path}/resolve", Permission.MANAGE_WORKFLOWS)
async def resolve_step(call: Call, run_id: str, step: str, body: Resolution) -> Resolution:
    """Say how a step that ended as `outcome_unknown` really ended, or have it run again."""
    resolution = {"step_id": step, **msgspec.structs.asdict(body), "by": call.token.holder}
    await call.store.control.resolve(call.tenant_id, run_id, resolution)
    return body


@route("GET", "/workflows/{run_id}/steps/{step:path}", Permission.VIEW_WORKFLOWS)
async def get_step(call: Call, run_id: str, step: str) -> StepDetail:
    """Get a step by its id, or the latest one with a name."""
    await call.store.runs.get(call.tenant_id, run_id)
    detail = None
    async for event in call.store.events.scan(run_id, types=_STEP_TYPES):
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


@route("GET", "/workflows/{run_id}/trace", Permission.VIEW_WORKFLOWS)
async def get_trace(call: Call, run_id: str) -> Trace:
    """Get a run's model and tool calls, its children, and the tokens that they all used."""
    run = await call.store.runs.get(call.tenant_id, run_id)
    models = await call.store.usage.of_run(run_id)
    children = await call.store.runs.find(call.tenant_id, RunFilter(parent_id=run_id), 1000)
    spans = [step for step in await _steps(call, run_id) if step.kind != "internal"]
    totals = {
        "model_calls": sum(usage.calls for usage in models),
        "tool_calls": sum(step.kind == "tool" for step in spans),
        "input_tokens": sum(usage.input_tokens for usage in models),
        "output_tokens": sum(usage.output_tokens for usage in models),
        "latency_seconds": (run.updated_at - run.created_at).total_seconds(),
    }
    return Trace(totals, models, [RunView.of(child) for child in children], spans)


def _beginning(started: LogEvent, payload: JsonObject) -> tuple[str, str, str, Any, datetime]:
    return payload["step_id"], payload["name"], payload["kind"], payload["input"], started.at


async def _steps(
    call: Call, run_id: str, ids: list[str] | None = None, room: int = 0
) -> list[Step]:
    """Some steps or all, with as many inputs and outputs as fit into `room` bytes."""
    if ids == []:
        return []
    names = ids and [*ids, *(inbox_name(EventType.STEP_RESOLVED, step_id) for step_id in ids)]
    steps: dict[str, Step] = {}
    async for event in call.store.events.scan(run_id, types=_STEP_TYPES, names=names):
        payload = event.payload
        step_id = payload["step_id"]
        if event.type == EventType.STEP_STARTED:
            steps.setdefault(step_id, Step(*_beginning(event, payload)))
        if step := steps.get(step_id):
            step.take(event, payload)
            if (room := room - len(event.data)) < 0:
                step.input, step.output, step.values_left_out = None, None, True
    return list(steps.values())
