"""A workflow's own events on their way into its run's log.

They are sealed into numbered batches. Every activity carries the batches that are not known to
be written and writes them first, so they land once and in order, and a step costs one activity.
It also carries what the workflow has seen of the log, and does nothing if the log has lost that.
"""

import asyncio
from collections.abc import Callable

from temporalio import workflow

from highway_engine.core.events import LogEvent
from highway_engine.core.runs import RunInfo
from highway_engine.runtimes.temporal.wire import (
    ACTIVITY,
    RECORD,
    Batch,
    Batches,
    Carry,
    Line,
    Seen,
    Standing,
    Step,
)


def is_live() -> bool:
    """Replay sends no activity its input, so that need not be encoded and stored again."""
    return not workflow.unsafe.is_replaying()


class Journal:
    def __init__(
        self, run: RunInfo, carry: Carry, standing: Callable[[], Standing], wake: Callable[[], None]
    ) -> None:
        self.batch = carry.batch
        self._seen = [(carry.batch, seen) for seen in carry.seen]  # each with the batch before it
        self._run = run
        self._standing = standing
        self._wake = wake
        self._lines: list[Line] = []
        self._cancelled: list[Step] = []
        self._taken = 0
        self._sealed: Standing | None = None
        self._unconfirmed: list[Batch] = []
        self._recording: tuple[int, asyncio.Future[Seen | None]] | None = None

    def add(self, event: LogEvent, *, freed: int = 0) -> None:
        event.at = workflow.now()
        self._lines.append(Line.of(event))
        self._taken += freed

    @property
    def seen(self) -> list[Seen]:
        return [seen for _, seen in self._seen]

    def see(self, event: LogEvent | Seen) -> None:
        self._seen.append((self.batch, Seen(event.seq, event.at)))

    def cancel(self, step: Step) -> None:
        self._cancelled.append(step)

    def doubt_standing(self) -> None:
        """A write from outside may have changed the run's status."""
        self._sealed = None

    def seal(self) -> Batches | None:
        """What the next activity must carry.

        Numbers count activities, which Temporal checks on replay, and not what was said. So new
        code that records more or less than the old still numbers its batches alike.
        """
        self.batch += 1
        if self._has_news():
            self._sealed = self._standing()
            self._unconfirmed.append(
                Batch(self.batch, self._cancelled, self._lines, self._taken, self._sealed)
            )
            self._cancelled, self._lines, self._taken = [], [], 0
        return Batches(self._run, self._unconfirmed, self.seen) if is_live() else None

    def confirm(self, number: int) -> None:
        self._unconfirmed = [batch for batch in self._unconfirmed if batch.number > number]
        # What that activity carried was all in the log at once, so the last stands for the rest.
        if found := [seen for before, seen in self._seen if before < number]:
            self._seen = [(0, max(found)), *(pair for pair in self._seen if pair[0] >= number)]

    def flush(self) -> None:
        """Send what no step has taken along. Whatever is added meanwhile goes next."""
        if self._recording and self._recording[1].done():
            number, activity = self._recording
            self.confirm(number)
            if written := activity.result():
                self.see(written)
            self._recording = None
        if self._recording is None and self._has_news():
            activity = workflow.start_activity(RECORD, self.seal(), **ACTIVITY)
            activity.add_done_callback(lambda _: self._wake())
            self._recording = self.batch, activity

    async def drain(self) -> None:
        self.flush()
        while self._recording:
            await asyncio.wait([self._recording[1]])
            self.flush()

    def _has_news(self) -> bool:
        return bool(self._lines or self._cancelled) or self._standing() != self._sealed
