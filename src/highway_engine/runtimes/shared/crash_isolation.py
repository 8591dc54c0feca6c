"""Finds the work that kills workers, without blaming the work that only ran beside it.

Each death of a worker counts against all that it was running: its runs on the native runtime, its
steps on Temporal. After a few deaths these are suspects, and a worker starts only one suspect at
a time. So only the culprit reaches MAX_CRASHES, at which its run is parked.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import datetime

from highway_engine.core.errors import CrashLoop
from highway_engine.store.scheduling.claims import MAX_CRASHES

ISOLATION_SECONDS = 10
"""The longest that one suspect keeps the next from starting."""
GATHER_SECONDS = 3
"""Temporal hands out all the steps of a lost worker again within about this long."""
POLL_SECONDS = 0.1


class CrashIsolation:
    """One worker's record of the suspect that it started last."""

    def __init__(self) -> None:
        self._until = 0.0
        self._has_survived: Callable[[], bool] = lambda: True
        self._waiting: list[datetime] = []

    @property
    def may_start_suspect(self) -> bool:
        return time.monotonic() > self._until or self._has_survived()

    def start_suspect(self, has_survived: Callable[[], bool]) -> None:
        self._until, self._has_survived = time.monotonic() + ISOLATION_SECONDS, has_survived

    async def wait_to_start(self, last_start: datetime, has_survived: Callable[[], bool]) -> None:
        """Queue a suspect. The one that started last is the likeliest culprit, and goes first."""
        self._waiting.append(last_start)
        try:
            await asyncio.sleep(GATHER_SECONDS)
            while last_start < max(self._waiting) or not self.may_start_suspect:
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._waiting.remove(last_start)
        self.start_suspect(has_survived)


def crash_loop(what: str, crashes: int = MAX_CRASHES) -> CrashLoop:
    return CrashLoop(
        f"{crashes} workers in a row died while running {what}. Fix the cause, then resume the run."
    )
