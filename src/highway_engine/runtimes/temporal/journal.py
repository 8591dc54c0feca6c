"""Buffers a workflow's own events, for its activities to write to the run's log.

Events are sealed into numbered batches. Every activity carries the batches that are not known to
be written, and writes them first. So they are committed once and in order, and a step costs one
activity. It also carries the events that the workflow relies on, and stops if the log has lost one.
The batch number does what the fencing token does in the native journal, so the two are separate.
"""

import asyncio
from collections.abc import Callable

from temporalio import workflow

from highway_engine.core.events import LogEvent
from highway_engine.core.runs import RunInfo
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.scheduler import Scheduler

_TASKS_PER_HISTORY = 2**20  # more than the events that Temporal allows


def is_live() -> bool:
    """False during replay, when an activity's input is not sent and so need not be built."""
    return not workflow.unsafe.is_replaying()


class TemporalJournal:
    def __init__(
        self,
        run: RunInfo,
        continue_state: wire.ContinueState,
        status: Callable[[], wire.StatusUpdate],
        scheduler: Scheduler,
    ) -> None:
        self.batch = self._first_batch = continue_state.batch
        self.read = continue_state.read
        """The last event that was delivered."""
        # Each is paired with the number of the last batch that was sealed before it was seen.
        self._seen = [(continue_state.batch, seen) for seen in continue_state.seen]
        self._run = run
        self._status = status
        self._scheduler = scheduler
        self._outcomes: list[wire.Outcome] = []
        self._events: list[wire.WireEvent] = []
        self._cancelled: list[wire.StepProgress] = []
        self._freed = 0
        self._sealed_status: wire.StatusUpdate | None = None
        self._unconfirmed: list[wire.EventBatch] = []
        self._recording: tuple[int, asyncio.Future[wire.EventRef | None]] | None = None

    def add(self, event: LogEvent, *, freed: int = 0) -> None:
        event.at = self._scheduler.now()
        self._events.append(wire.WireEvent.of(event))
        self._freed += freed

    def add_outcome(self, outcome: wire.Outcome) -> None:
        self._outcomes.append(outcome)

    @property
    def seen(self) -> list[wire.EventRef]:
        return [seen for _, seen in self._seen]

    def see(self, event: LogEvent | wire.EventRef) -> None:
        self._seen.append((self.batch, wire.EventRef(event.seq, event.at)))

    def cancel(self, step: wire.StepProgress) -> None:
        self._cancelled.append(step)
        self._scheduler.require_ordinary()

    def rewrite_status(self) -> None:
        """A write from outside may have changed the run's status."""
        self._sealed_status = None

    def seal(self, *, is_local: bool = False) -> wire.WriteRequest | None:
        """What the next activity must carry.

        Each activity takes a number, even with no events, and Temporal checks activities on replay.
        So new code that emits more or fewer events than the old still numbers its batches the same.
        """
        self.batch += 1
        if self._has_changes():
            self._sealed_status = self._status()
            batch = wire.EventBatch(
                self.batch, self._cancelled, self._events, self._freed, self._sealed_status
            )
            batch.outcomes, batch.read = self._outcomes, self.read
            self._unconfirmed.append(batch)
            self._cancelled, self._outcomes, self._events, self._freed = [], [], [], 0
        return self.request(is_local=is_local)

    def request(self, *, is_local: bool = False) -> wire.WriteRequest | None:
        """The sealed batches that are not known to be written."""
        if not is_live():
            return None
        number = self.batch if self._scheduler.uses_local else None
        task = self._first_batch * _TASKS_PER_HISTORY + workflow.info().get_current_history_length()
        return wire.WriteRequest(self._run, self._unconfirmed, self.seen, number, is_local, task)

    def confirm(self, number: int) -> None:
        self._unconfirmed = [batch for batch in self._unconfirmed if batch.number > number]
        # That activity found all of these in the log, so checking the last one now covers them.
        if found := [seen for before, seen in self._seen if before < number]:
            self._seen = [(0, max(found)), *(pair for pair in self._seen if pair[0] >= number)]

    def collect(self) -> None:
        """Take the result of the last `flush`, if it has one."""
        if self._recording and self._recording[1].done():
            (number, activity), self._recording = self._recording, None
            if activity.exception():  # only a local activity gives up
                self._scheduler.require_ordinary()
                self.rewrite_status()
                return
            self.confirm(number)
            if written := activity.result():
                self.see(written)

    def flush(self) -> None:
        """Write, in an activity of their own, the events that no step's activity has carried."""
        self.collect()
        if self._recording is None and self._has_changes():
            is_local = self._scheduler.allows_local
            start = self._scheduler.start_local if is_local else self._scheduler.start
            activity = start(wire.RECORD, self.seal(is_local=is_local))
            self._recording = self.batch, activity

    async def drain(self) -> None:
        self.flush()
        while self._recording:
            await asyncio.wait([self._recording[1]])
            self.flush()

    def _has_changes(self) -> bool:
        return (
            bool(self._events or self._outcomes or self._cancelled)
            or self._status() != self._sealed_status
        )
