"""Starts a workflow's activities: as local ones where that is safe, and otherwise as ordinary ones.

A local activity costs no trip to Temporal, but it writes to the log before Temporal has stored the
workflow task that it is part of. If that task is lost, it is run again, at a later time and with
whatever has arrived since. The second run must make the same decisions as far as the first got. So:

- The workflow's clock is the time of its latest input, which is the same in both runs.
- Inputs are taken in a fixed order: activities' results, then one delivery at a time, then timers.
  Each is followed through to its last local activity before the next is taken.
- After any decision that the second run might make differently, the next activity is ordinary.
  Temporal starts that only once it has stored the decision.
- An unrepeatable step and the start of a child are always ordinary, since the second run may be
  made by new code, which decides anew.

The first run may only have stalled. So the second fences off its local writes, then reads them.
"""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow

from highway_engine.core.steps import StepCall
from highway_engine.runtimes.temporal import wire

# A workflow sees nothing new, such as a cancel, until its task ends. An ordinary activity ends it.
MAX_LOCAL_IN_A_ROW = 200
MAX_LOCAL_TIME = timedelta(seconds=5)


def may_be_local(call: StepCall) -> bool:
    """A local activity cannot wait for a permit."""
    starts_child = call.kind == "internal" and call.id.endswith("/start")
    return bool(call.repeatable) and not (starts_child or call.limits)


class Scheduler:
    def __init__(
        self, version: int, heartbeat_timeout: timedelta, wake: Callable[[], None]
    ) -> None:
        self.uses_local = version >= wire.WITH_LOCAL_ACTIVITIES
        self.local: asyncio.Future[Any] | None = None
        """The local activity that is under way. There is never a second."""
        self.local_total = 0
        self._options = wire.activity_options(heartbeat_timeout)
        self._wake = wake
        self._ordinary = 0
        self._in_a_row = 0
        self._needs_ordinary = False
        self._now = workflow.info().workflow_start_time
        self._local_since: datetime | None = None  # the first local result since any other input

    def now(self) -> datetime:
        return self._now if self.uses_local else workflow.now()

    def note_input(self, at: datetime, *, is_local: bool = False) -> None:
        """Move the clock to an input's time. `is_local` is for the result of a local activity."""
        self._now = max(self._now, at)
        self._local_since = (self._local_since or self._now) if is_local else None

    @property
    def allows_local(self) -> bool:
        return (
            self.uses_local
            and not (self._ordinary or self._needs_ordinary)
            and self._in_a_row < MAX_LOCAL_IN_A_ROW
            and self._now - (self._local_since or self._now) < MAX_LOCAL_TIME
        )

    def require_ordinary(self) -> None:
        self._needs_ordinary = True

    def start_local(self, name: str, *args: object, id: str | None = None) -> asyncio.Future[Any]:
        """It gets one try. If that fails, the caller falls back on an ordinary activity."""
        self._in_a_row += 1
        self.local_total += 1
        activity = self.local = workflow.start_local_activity(
            name, args=args, **wire.LOCAL_ACTIVITY | {"activity_id": id}
        )
        activity.add_done_callback(self._on_return)
        return activity

    def start(self, name: str, *args: object, id: str | None = None) -> asyncio.Future[Any]:
        self._ordinary += 1
        self._in_a_row, self._needs_ordinary = 0, False
        activity = workflow.start_activity(name, args=args, **self._options | {"activity_id": id})
        activity.add_done_callback(self._on_return)
        return activity

    def _on_return(self, activity: asyncio.Future[Any]) -> None:
        if not activity.cancelled():
            activity.exception()  # so that asyncio does not warn if it is never read
        if activity is self.local:
            self.local = None
        else:
            self._ordinary -= 1
        self._wake()


async def wait_until(condition: Callable[[], bool]) -> None:
    """Return once the condition holds, and all inputs of the workflow task have been applied."""
    try:
        await workflow.wait_condition(condition)
    except asyncio.CancelledError:
        # If the workflow was asked to cancel meanwhile, the SDK raises this in every task.
        if not (task := asyncio.current_task()) or task.cancelling():
            raise
