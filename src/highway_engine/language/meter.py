"""Counts work in bytes handled, not in seconds, so that replay counts the same."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from highway_engine.core.errors import LimitExceeded
from highway_engine.language.limits import MAX_WORK

OPERATION = 100
"""What one operator, name or list item counts for, besides the size of what it handles."""

_current: ContextVar["WorkMeter"] = ContextVar("meter")


class WorkMeter:
    def __init__(self, limit_message: str) -> None:
        self.total = 0
        self.allowance = MAX_WORK
        self.limit_message = limit_message

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count the work of this block, and of the tasks that it creates."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def spend(work: int) -> None:
    if meter := _current.get(None):
        meter.total += work
        meter.allowance -= work
        if meter.allowance < 0:
            raise LimitExceeded(meter.limit_message)
