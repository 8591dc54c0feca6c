"""Fails a run whose definition keeps the process's event loop to itself.

A processor timer is put off for as long as the loop turns, so in good times it never fires. Once it
does, it samples who is running, and only a run whose expressions then go on and on is blamed.
The delay is charged to its tenant, so that new runs do not bring a new allowance.
"""

import asyncio
import signal
import time
import traceback
from collections import defaultdict
from types import FrameType

from highway_engine.definitions.run import running_for
from highway_engine.runtimes.shared.loop import WorkflowLoop

PUT_OFF_SECONDS = 0.25
NOTICE_SECONDS = 0.5
SAMPLE_SECONDS = 0.005
BLAME_SECONDS = 0.5
FORGIVEN_PER_TURN = PUT_OFF_SECONDS / 20

# Expressions change nothing, so they are safe to interrupt anywhere.
_INTERRUPTIBLE = "highway_engine.definitions.language."


class ProcessorLimit(BaseException):
    """Not an Exception: replay would not raise it again, so no handler may go on from it."""


class HogWatch:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._turned_at = self._sampled_at = 0.0
        self._spent: defaultdict[WorkflowLoop, float] = defaultdict(float)
        self._owed: dict[str, float] = {}

    async def run(self) -> None:
        """It must run in the main thread, where signals arrive."""
        signal.signal(signal.SIGVTALRM, self._sample)
        try:
            while True:
                self._spent.clear()
                self._owed = {t: s - FORGIVEN_PER_TURN for t, s in self._owed.items() if s > 0}
                self._turned_at = time.thread_time()
                signal.setitimer(signal.ITIMER_VIRTUAL, NOTICE_SECONDS, SAMPLE_SECONDS)
                await asyncio.sleep(PUT_OFF_SECONDS)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _sample(self, number: int, frame: FrameType | None) -> None:
        # The timer counts other threads' time as well.
        since = max(self._sampled_at, self._turned_at + NOTICE_SECONDS)
        self._sampled_at = now = time.thread_time()
        loop = asyncio._get_running_loop()
        if now <= since or not isinstance(loop, WorkflowLoop):
            return
        modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
        if not any(module.startswith(_INTERRUPTIBLE) for module in modules):
            return
        self._spent[loop] += now - since
        if self._spent[loop] > BLAME_SECONDS:
            self._charge(running_for.get(""), now - since)

    def _charge(self, tenant_id: str, seconds: float) -> None:
        self._owed[tenant_id] = self._owed.get(tenant_id, 0) + seconds
        if self._owed[tenant_id] > self._seconds:
            raise ProcessorLimit(
                f"This tenant's expressions held up a worker for over {self._seconds:g} s of "
                "processor time, the limit. Move work on large values into a tool."
            )
