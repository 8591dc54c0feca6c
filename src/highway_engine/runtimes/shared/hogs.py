"""Fails a run whose definition keeps the process's event loop to itself.

A processor timer is put off for as long as the loop turns, so in good times it never fires. Once it
does, it samples who is running, and only a run that then takes a second more is blamed.
"""

import asyncio
import signal
import time
import traceback
from collections import defaultdict
from types import FrameType

from highway_engine.runtimes.shared.loop import WorkflowLoop

PUT_OFF_SECONDS = 0.5
SAMPLE_SECONDS = 0.005
BLAME_SECONDS = 1

# Expressions change nothing, so they are safe to interrupt anywhere.
_INTERRUPTIBLE = "highway_engine.definitions.language."


class ProcessorLimit(BaseException):
    """Not an Exception: replay would not raise it again, so no handler may go on from it."""


class HogWatch:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._turned_at = self._sampled_at = 0.0
        self._spent: defaultdict[WorkflowLoop, float] = defaultdict(float)

    async def run(self) -> None:
        """It must run in the main thread, where signals arrive."""
        signal.signal(signal.SIGVTALRM, self._sample)
        try:
            while True:
                self._spent.clear()
                self._turned_at = time.thread_time()
                signal.setitimer(signal.ITIMER_VIRTUAL, self._seconds, SAMPLE_SECONDS)
                await asyncio.sleep(PUT_OFF_SECONDS)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _sample(self, number: int, frame: FrameType | None) -> None:
        # The timer counts other threads' time as well.
        since = max(self._sampled_at, self._turned_at + self._seconds)
        self._sampled_at = now = time.thread_time()
        loop = asyncio._get_running_loop()
        if now <= since or not isinstance(loop, WorkflowLoop):
            return
        self._spent[loop] += now - since
        modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
        if self._spent[loop] > BLAME_SECONDS and any(m.startswith(_INTERRUPTIBLE) for m in modules):
            raise ProcessorLimit(
                f"The run's expressions held up its worker for over {self._seconds:g} s of "
                "processor time, the limit. Move work on large values into a tool."
            )
