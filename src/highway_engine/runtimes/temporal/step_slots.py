"""Keeps one tenant's steps from taking all of a worker's activity slots.

Temporal's task queue is first come, first served. So a step that gets no slot here fails its
activity, to be retried later, and the queue moves on to the next one.
"""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from highway_engine.runtimes.shared.capacity import Capacity

SPARE_SLOTS = 20
"""For the engine's own activities, and for steps that are being refused."""
MAX_DELAY_SECONDS = 10


class StepSlots:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._running: Counter[str] = Counter()
        self.total = capacity.busy_runs + capacity.reserve + SPARE_SLOTS

    @contextmanager
    def hold(self, tenant_id: str) -> Iterator[bool]:
        """Gives whether the step has got a slot."""
        taken = self._running.total() - self._capacity.busy_runs
        has_slot = taken < 0 or self._running[tenant_id] < self._capacity.share_of_reserve(taken)
        self._running[tenant_id] += has_slot
        try:
            yield has_slot
        finally:
            self._running[tenant_id] -= has_slot


def no_slot() -> ApplicationError:
    delay = min(activity.info().attempt, MAX_DELAY_SECONDS) * random.uniform(0.5, 1)
    return ApplicationError(
        "This worker is at its limit of steps (HWE_BUSY_RUNS). The step has not begun.",
        category=ApplicationErrorCategory.BENIGN,
        next_retry_delay=timedelta(seconds=delay),
    )
