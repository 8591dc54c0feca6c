"""What needs a person, and how runs have fared."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from highway_engine.schemas.approvals import Approval
from highway_engine.schemas.runs import Attention, RunView
from highway_engine.schemas.schedules import ScheduleView


class AttentionQuery(msgspec.Struct):
    approval_age: Annotated[float, msgspec.Meta(ge=0, le=10**9)] = 900
    """The seconds after which a pending approval counts as old."""
    limit: Annotated[int, msgspec.Meta(ge=0, le=100)] = 5
    """How many of each kind to list."""


class RunGroup(msgspec.Struct):
    count: int
    """Counting stops at 1,000."""
    runs: list[RunView]


class ApprovalGroup(msgspec.Struct):
    count: int
    """Counting stops at 1,000."""
    approvals: list[Approval]
    """Oldest first."""


class ScheduleGroup(msgspec.Struct):
    count: int
    schedules: list[ScheduleView]


class AttentionReport(msgspec.Struct):
    runs: dict[Attention, RunGroup]
    """`GET /workflows?attention=` lists the rest of each group."""
    old_approvals: ApprovalGroup | None
    """Null for a token without `view_approvals`."""
    failing_schedules: ScheduleGroup


class ActivityQuery(msgspec.Struct):
    period: Literal["minute", "hour", "day"] = "hour"
    """Days are those of UTC."""
    periods: Annotated[int, msgspec.Meta(ge=1, le=90)] = 24


class Latency(msgspec.Struct):
    median_seconds: float
    p95_seconds: float


class Period(msgspec.Struct):
    start: datetime
    started: int
    """The runs that began in it, children included."""
    failed: int
    """The runs that failed in it, whenever they began."""
    run_time: Latency | None
    """Of the last 500 completed runs that began in it, leaving out conversations."""
    first_reply: Latency | None
    """From the user's first message to the end of the reply, in its last 500 conversations."""


class Activity(msgspec.Struct):
    periods: list[Period]
    """Oldest first. The last is still under way."""
