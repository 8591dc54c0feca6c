"""Hands what a workflow asks for to its steps and waits, and their outcomes back to it."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Protocol

from highway_engine.core.events import Entry, EventType
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.waits import Waits

OUTCOMES_AT_ONCE = 1000
TIME_AT_ONCE = timedelta(milliseconds=20)  # never reached on Temporal, whose clock stands still


class Journal(Protocol):
    def add(self, entry: Entry, *, freed: int = 0) -> None:
        """`freed`: the places in the inbox that it frees, by using up a message."""


class Attempts(Protocol):
    def __contains__(self, step_id: str) -> bool: ...

    def open(self, call: StepCall) -> None: ...

    def retry(self, step_id: str) -> None: ...

    def cancel(self, step_id: str) -> None: ...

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
        is_held: Callable[[], bool],
    ) -> None:
        """`record` takes the code's own entries. A run that is held hears only of its steps."""
        self._journal = journal
        self._attempts = attempts
        self._waits = waits
        self._record = record
        self._is_held = is_held
        self.cancel_reason: str | None = None
        """Set while a request to cancel has not reached the workflow."""

    @property
    def current_step(self) -> str | None:
        return self._waits.approval() or self._attempts.latest() or self._waits.latest()

    def feed(self, execution: Execution, clock: Callable[[], datetime]) -> bool:
        """Apply all that is due. False if it stopped only to let other runs have the worker."""
        self._take_changes(execution)
        began = now = clock()
        for _ in range(OUTCOMES_AT_ONCE):
            if execution.ending or not self._feed_one(execution, now):
                return True
            self._take_changes(execution)
            if (now := clock()) - began > TIME_AT_ONCE:
                break
        return False

    def _take_changes(self, execution: Execution) -> None:
        for change in execution.changes:
            if isinstance(change, Entry):
                self._record(change)
            elif isinstance(change, StepCall):
                if change.id in execution.open:
                    self._attempts.open(change)
                elif change.id in self._attempts:
                    self._attempts.cancel(change.id)
            elif change.id in execution.open:
                self._waits.open(change)
            else:
                self._waits.cancel(change)
        execution.changes.clear()

    def _feed_one(self, execution: Execution, now: datetime) -> bool:
        """Decide what happens next, if anything does. The log keeps this order for replay."""
        message = None
        if outcome := self._attempts.next_outcome():
            pass
        elif self._is_held():
            return False
        elif self.cancel_reason is not None:
            outcome = Entry.of(EventType.CANCEL_DELIVERED, {"reason": self.cancel_reason})
            self._journal.add(outcome)
            self.cancel_reason = None
        elif due := self._waits.next_due(now):
            operation_id, message = due
            if operation_id in self._attempts:
                self._attempts.retry(operation_id)
                return True
            outcome = self._waits.complete(operation_id, message)
            self._journal.add(outcome, freed=message.places if message else 0)
        else:
            return False
        execution.apply(outcome, message)
        return True
