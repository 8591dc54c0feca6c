"""Queues and limits, and what waits for them."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from highway_engine.core.flow import MAX_PRIORITY

Priority = Annotated[int, msgspec.Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY)]


class WaitingFor(msgspec.Struct):
    reason: Literal["worker", "concurrency", "rate", "debounce"]
    message: str
    queue: str | None = None
    """This and the rest are null for a chat's user."""
    workers: int | None = None
    """How many live workers serve the queue."""
    key: str | None = None
    key_value: str | None = None
    until: datetime | None = None
    """When a rate limit or a debounce next lets a run through."""
    step_id: str | None = None
    """The step that waits, if the limit is a tool's or a step's."""


class QueueView(msgspec.Struct):
    name: str
    workers: int
    waiting: int
    """The runs that are due and have no worker yet. Those that a limit holds are not among them."""
    running: int | None
    """Null on Temporal."""
    oldest_waiting_at: datetime | None
    has_more: bool
    """There were too many runs to count, so there may be more than these numbers say."""


class KeyView(msgspec.Struct):
    value: str
    waiting: int
    running: int
    oldest_waiting_at: datetime | None
    has_more: bool


class LimitView(msgspec.Struct):
    workflow_name: str
    kind: Literal["concurrency", "rate", "debounce"]
    count: int | None
    per: float | None
    """Seconds: a rate's period, or a debounce's pause."""
    key: str | None
    waiting: int
    running: int
    """The runs that hold a slot. Only a limit on concurrency has any."""
    oldest_waiting_at: datetime | None
    has_more: bool
    keys: list[KeyView]
    """The ten values of the key that have the most runs waiting."""


class QueueList(msgspec.Struct):
    queues: list[QueueView]
    limits: list[LimitView]
    """Those at which a run waits or holds a slot."""
