"""A run's steps."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from highway_engine.core.errors import Failure
from highway_engine.core.step_state import StepStatus
from highway_engine.schemas.common import Paged, PageSize
from highway_engine.schemas.events import EventView
from highway_engine.schemas.runs import RunView
from highway_engine.schemas.usage import UsageRow


class Attempt(msgspec.Struct):
    attempt: int
    worker: str
    started_at: datetime
    ended_at: datetime | None = None
    """Null while it runs, and if its worker was lost."""
    error: Failure | None = None


class Settlement(msgspec.Struct):
    """How an operator resolved an unknown outcome."""

    outcome: Literal["completed", "failed", "retry"]
    by: str
    comment: str
    resolved_at: datetime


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
    resolution: Settlement | None = None
    attempts: list[Attempt] = msgspec.field(default_factory=list)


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


class Span(Step, kw_only=True):
    run_id: str
    """The run that made the call: the one asked for, or one of its `agents`."""


class Trace(msgspec.Struct):
    totals: dict[str, float | None]
    models: list[UsageRow]
    agents: list[RunView]
    spans: list[Span]
