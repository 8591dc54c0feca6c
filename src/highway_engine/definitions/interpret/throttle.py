"""Cuts a run's work into slices, so that no definition keeps its worker from other runs.

A pause is a logged step. So changing what any work counts for breaks the replay of stored runs.
"""

import asyncio

from highway_engine.core.context import Context
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.steps import current_step
from highway_engine.language.limits import MAX_WORK
from highway_engine.language.meter import OPERATION, WorkMeter

SLICE = 4_000_000
"""The work after which a run pauses: some tens of milliseconds."""
WORK_PER_TASK = 6_000
"""What the interpreter's own overhead for a task counts for."""
PAUSE_SECONDS = 0.01
"""For one slice. A run that overran its slice pauses longer in proportion."""

_TOO_MUCH = (
    f"Its templates and conditions handle over {MAX_WORK:,} bytes, the limit for one task, where "
    f"an operation or a searched item counts for {OPERATION}. Give large values to a tool instead."
)


class CpuThrottle:
    def __init__(self, ctx: Context) -> None:
        self.meter = WorkMeter(_TOO_MUCH)
        self._ctx = ctx
        self._pausing = asyncio.Lock()

    def add_overhead(self, work: int) -> None:
        """Count the interpreter's own work, which comes out of no task's allowance."""
        self.meter.total += work

    async def pause_if_due(self) -> None:
        """Pause if the slice is used up. What the caller does next has a whole allowance."""
        if self.meter.total >= SLICE or self._pausing.locked():
            # One pause at a time, or all the paused tasks would resume together.
            async with self._pausing:
                if self.meter.total >= SLICE:
                    self.keep_patch_marker()
                    seconds = PAUSE_SECONDS * min(self.meter.total, MAX_WORK) / SLICE
                    await self._ctx.step("pause", _pause, seconds, kind="internal")
                    self.meter.total = 0
        self.meter.allowance = MAX_WORK

    def keep_patch_marker(self) -> None:
        """Temporal histories of 0.1.0 hold this marker where the first of the calls is made."""
        self._ctx.keep_patch_marker("metered-pauses")


async def _pause(seconds: float) -> None:
    """A tenant's runs resume one by one, so that their slices cannot add up to a stall."""
    async with keyed_semaphore("pause", current_step().run.tenant_id):
        await asyncio.sleep(0.001)  # the run that resumed before this one works meanwhile
        await asyncio.sleep(seconds)
