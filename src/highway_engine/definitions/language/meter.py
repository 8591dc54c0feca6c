"""Counts a run's work in bytes handled, not in seconds, so that replay counts the same."""

from contextvars import ContextVar

from highway_engine.core.errors import LimitExceeded
from highway_engine.definitions.limits import MAX_TASK_WORK

OPERATION = 100
"""What one operator, name or list item counts for, beside the size of what it handles."""


class Meter:
    def __init__(self) -> None:
        self.total = 0
        self.allowance = MAX_TASK_WORK
        """What the task that is at work has left."""


current_meter: ContextVar[Meter] = ContextVar("current_meter")


def spend(work: int) -> None:
    if meter := current_meter.get(None):  # the compiler has none, and handles each value once
        meter.total += work
        meter.allowance -= work
        if meter.allowance < 0:
            raise LimitExceeded(
                f"Its templates and conditions handle over {MAX_TASK_WORK:,} bytes, the limit for "
                f"one task, where an operation or a searched item counts for {OPERATION}. "
                "Move work on large values into a tool."
            )
