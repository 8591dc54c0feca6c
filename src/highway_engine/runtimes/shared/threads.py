"""The thread pool for steps. A thread cannot be interrupted, so it may outlive its step."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from highway_engine.core.errors import LimitExceeded

logger = logging.getLogger(__name__)

T = TypeVar("T")

THREADS_PER_TENANT = 1000
"""How many non-async steps a tenant may run at once. Hanging threads do not count."""
MAX_HANGING = 10_000
WARN_FROM = 10
WARN_SECONDS = 60

of_step: ContextVar[set[Future[Any]] | None] = ContextVar("threads_of_step", default=None)
"""The unfinished calls that the current attempt at a step has handed to threads."""


class StepThreads(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(MAX_HANGING + 5 * THREADS_PER_TENANT, thread_name_prefix="step")
        self.hanging: set[Future[Any]] = set()
        self._warned_of = 0
        self._warned_at = 0.0

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        calls = of_step.get()
        if calls is not None and len(self.hanging) >= MAX_HANGING:
            raise LimitExceeded(
                f"This worker has {MAX_HANGING:,} hanging threads, and starts no more. Restart it."
            )
        future = super().submit(_call, partial(function, *args, **kwargs))
        if calls is not None:
            calls.add(future)
            future.add_done_callback(calls.discard)
        return future

    def leave_behind(self, calls: set[Future[Any]], step_id: str, run_id: str) -> None:
        """Count the calls that outlive their attempt, and warn the operator."""
        for future in calls.copy():
            self.hanging.add(future)
            future.add_done_callback(self.hanging.discard)
        count, now = len(self.hanging), time.monotonic()
        should_warn = count >= 10 * self._warned_of or now > self._warned_at + WARN_SECONDS
        if count >= WARN_FROM and should_warn:
            self._warned_of, self._warned_at = count, now
            logger.warning(
                "Step %s of run %s has timed out or been cancelled, but its thread still runs. "
                "This worker has %d such hanging threads, and refuses non-async steps at %d. "
                "Give the blocking call a time-out of its own.",
                *(step_id, run_id, count, MAX_HANGING),
            )


def _call(function: Callable[[], T]) -> T:
    try:
        return function()
    except StopIteration as error:  # an asyncio future cannot hold one, and would never be done
        raise RuntimeError(
            "The function raised StopIteration, as next() does on an exhausted iterator."
        ) from error


pool = StepThreads()
