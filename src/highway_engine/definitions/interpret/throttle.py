"""Cuts a run's work into slices, so that no definition keeps its worker from other runs."""

import asyncio

from highway_engine.core.context import Context
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.steps import current_step
from highway_engine.definitions.language.meter import OPERATION, Meter
from highway_engine.definitions.limits import MAX_FAN_OUT, MAX_PARALLEL_TASKS, MAX_WORK

SLICE = 4_000_000
"""The work after which a run lets others in: some tens of milliseconds."""
TASK = 6_000
"""What the interpreter's own part in a task counts for."""
REST_SECONDS = 0.01
"""After one slice, and as much longer as it was overrun."""

_TASKS_PER_UNMETERED_PAUSE = 250
_TOO_MUCH = (
    f"Its templates and conditions handle over {MAX_WORK:,} bytes, the limit for one task, where "
    f"an operation or a searched item counts for {OPERATION}. Give large values to a tool instead."
)


class Pace:
    def __init__(self, ctx: Context) -> None:
        self.meter = Meter(_TOO_MUCH)
        self.parallel_tasks = 0
        """In the passes of parallel loops that are under way."""
        self._ctx = ctx
        self._line = asyncio.Lock()
        self._next_unmetered_pause = _TASKS_PER_UNMETERED_PAUSE

    def note(self, work: int) -> None:
        """Count work that is the interpreter's, and comes out of no task's allowance."""
        self.meter.total += work

    async def take_turn(self) -> None:
        """Pause if the slice is used up. What the caller does next has a whole allowance."""
        if self.meter.total >= SLICE or self._line.locked():
            # One pause at a time, or all that wait would go on together when theirs ended.
            async with self._line:
                if self.meter.total >= SLICE and self._is_metered():
                    await self._pause(REST_SECONDS * min(self.meter.total, MAX_WORK) / SLICE)
                    self.meter.total = 0
        self.meter.allowance = MAX_WORK

    async def end_pass(self, tasks_begun: int) -> None:
        if tasks_begun >= self._next_unmetered_pause and not self._is_metered():
            self._next_unmetered_pause = tasks_begun + _TASKS_PER_UNMETERED_PAUSE
            await self._pause(0)
        await self.take_turn()

    def lanes_for(self, passes: int, tasks_in_each: int) -> int:
        """How many passes to run at once. Loops in loops would otherwise multiply without end."""
        wanted = min(passes, MAX_FAN_OUT)
        room = max((MAX_PARALLEL_TASKS - self.parallel_tasks) // tasks_in_each, 1)
        return room if wanted > room and self._is_metered() else wanted

    async def _pause(self, seconds: float) -> None:
        await self._ctx.step("pause", _make_way, seconds, kind="internal")

    def _is_metered(self) -> bool:
        """False while replaying a log whose pauses were placed by a count of tasks."""
        return self._ctx.patched("metered-pauses")


async def _make_way(seconds: float) -> None:
    """A tenant's runs go on one by one, so that its slices cannot add up to a stall."""
    async with keyed_semaphore("pause", current_step().run.tenant_id):
        await asyncio.sleep(0.001)  # the slice of the run before comes during this
        await asyncio.sleep(seconds)
