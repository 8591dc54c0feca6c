"""Hands what a workflow asks for to its steps and waits, and their outcomes back to it."""

from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from highway_engine.core.events import Entry, EventType
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.waits import Waits

OUTCOMES_AT_ONCE = 1000
SECONDS_AT_ONCE = 0.02


class Journal(Protocol):
    def add(self, entry: Entry, *, freed: int = 0) -> None:
        """`freed`: the places in the inbox that it frees, by using up a message."""


class Attempts(Protocol):
    def __contains__(self, step_id: str) -> bool: ...

    def open(self, call: StepCall) -> None: ...

    def is_new(self, step_id: str) -> bool:
        """False for a step that an earlier pass of the workflow has begun."""

    def retry(self, step_id: str) -> None: ...

    def stop(self, step_id: str) -> None:
        """Interrupt the step. It has an outcome once it has really ended."""

    def cancel(self, step_id: str) -> None:
        """Interrupt the step and forget it."""

    def next_outcome(self) -> Entry | None:
        """A step's last entry, which is in the log or on its way there."""

    def latest(self) -> str | None: ...


class Dispatcher:
    def __init__(
        self,
        journal: Journal,
        attempts: Attempts,
        waits: Waits,
        record: Callable[[Entry], None],
    ) -> None:
        """`record` takes the code's own entries."""
        self._journal = journal
        self._attempts = attempts
        self._waits = waits
        self._record = record
        self.cancel_reason: str | None = None
        """Set while a request to cancel has not reached the workflow."""
        self.unsettled: Entry | None = None
        """The last outcome, until all that it caused has been taken."""

    @property
    def current_step(self) -> str | None:
        return self._waits.approval() or self._attempts.latest() or self._waits.latest()

    def feed(
        self,
        execution: Execution,
        is_held: Callable[[], bool],
        clock: Callable[[], datetime],
        stopwatch: Callable[[], float] = lambda: 0,  # Temporal replays this, so it may have none
    ) -> bool:
        """Apply all that is due. False if it stopped only to let other runs have the worker.

        A run that is held hears only of its steps. After an EngineError it must be parked.
        """
        if execution.changes or execution.fault:
            self._take_changes(execution)
        until = stopwatch() + SECONDS_AT_ONCE
        for _ in range(OUTCOMES_AT_ONCE):
            if execution.ending or not self._feed_one(execution, is_held, clock):
                return True
            self._take_changes(execution)
            if stopwatch() > until:
                break
        return False

    def _take_changes(self, execution: Execution) -> None:
        if execution.fault:
            raise execution.fault
        if execution.inputs.has_changes:
            for call in execution.changes:
                if isinstance(call, StepCall) and self._is_new(call):
                    execution.inputs.admit(call)
        self.unsettled = None
        for change in execution.changes:
            if isinstance(change, Entry):
                self._record(change)
            elif isinstance(change, StepCall):
                self._take_step(change, execution)
            elif change.id in execution.open:
                self._waits.open(change)
            else:
                self._waits.cancel(change)
        execution.changes.clear()

    def _is_new(self, call: StepCall) -> bool:
        return call.id not in self._attempts and self._attempts.is_new(call.id)

    def _take_step(self, call: StepCall, execution: Execution) -> None:
        if call.id not in execution.open:
            if call.id in self._attempts:
                self._attempts.cancel(call.id)
            return
        if call.id not in self._attempts:
            self._attempts.open(call)
        if call.id in execution.stopping:
            self._attempts.stop(call.id)

    def _feed_one(
        self, execution: Execution, is_held: Callable[[], bool], clock: Callable[[], datetime]
    ) -> bool:
        """Decide what happens next, if anything does. The log keeps this order for replay."""
        message = None
        if outcome := self._attempts.next_outcome():
            pass
        elif is_held():
            return False
        elif self.cancel_reason is not None:
            outcome = Entry.of(EventType.CANCEL_DELIVERED, {"reason": self.cancel_reason})
            self._journal.add(outcome)
            self.cancel_reason = None
        elif due := self._waits.next_due(clock):
            operation_id, message = due
            if operation_id in self._attempts:
                self._attempts.retry(operation_id)
                return True
            outcome = self._waits.complete(operation_id, message)
            self._journal.add(outcome, freed=message.places if message else 0)
        else:
            return False
        self.unsettled = outcome
        execution.apply(outcome, message)
        return True
