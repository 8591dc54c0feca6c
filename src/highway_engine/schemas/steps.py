"""A run's steps."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from highway_engine.core.errors import Failure
from highway_engine.core.events import EventType, LogEvent
from highway_engine.core.values import JsonObject
from highway_engine.schemas.common import Paged, PageSize
from highway_engine.schemas.events import EventView
from highway_engine.schemas.runs import RunView
from highway_engine.schemas.usage import ModelUsage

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
