"""Passes a workflow's requests to its steps and waits, and chooses the outcome it gets next."""

from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from highway_engine.core.events import CancelDelivered, LogEvent
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.waits import Waits

OUTCOMES_AT_ONCE = 1000
SECONDS_AT_ONCE = 0.02


class Journal(Protocol):
    """Writes a run's events. Each runtime has its own, since they fence writes differently."""

    def add(self, event: LogEvent, *, freed: int = 0) -> None:
        """`freed` is how many slots of the inbox it frees, by consuming a message."""


class Attempts(Protocol):
    """A run's open steps. The native runtime runs them as tasks, and Temporal as activities."""

    def __contains__(self, step_id: str) -> bool: ...

    def open(self, call: StepCall) -> None: ...

    def is_new(self, step_id: str) -> bool:
        """False for a step that had begun before the current replay."""

    def start_ready(self) -> None:
        """Begin an attempt at each step that is due for one."""

    def retry(self, step_id: str) -> None: ...

    def stop(self, step_id: str) -> None:
        """Interrupt the step. It has an outcome once it has really ended."""

    def cancel(self, step_id: str) -> None:
        """Interrupt the step and forget it."""

    def next_outcome(self) -> LogEvent | None:
        """A step's last event, which is in the log or on its way there."""

    def latest(self) -> str | None: ...


class Dispatcher:
    def __init__(
        self,
        journal: Journal,
        attempts: Attempts,
        waits: Waits,
        record: Callable[[LogEvent], None],
    ) -> None:
        """`record` receives the events that the workflow's code emits."""
        self._journal = journal
        self._attempts = attempts
        self._waits = waits
        self._record = record
        self.cancel_reason: str | None = None
        """Set while a request to cancel has not reached the workflow."""
        self.outcome_in_progress: LogEvent | None = None
        """The outcome being applied, until the changes that it caused have been dispatched."""

    @property
    def current_step(self) -> str | None:
        return self._waits.approval() or self._attempts.latest() or self._waits.latest()

    def feed(
        self,
        execution: Execution,
        is_held: Callable[[], bool],
        clock: Callable[[], datetime],
        stopwatch: Callable[[], float] = lambda: 0,  # Temporal replays this call, so it passes none
    ) -> bool:
        """Apply every outcome that is due. False if it stopped early, to let other runs proceed.

        While `is_held`, only steps' outcomes are applied. After an EngineError, park the run.
        """
        if execution.changes or execution.fault:
            self._dispatch_changes(execution)
        until = stopwatch() + SECONDS_AT_ONCE
        for _ in range(OUTCOMES_AT_ONCE):
            if execution.ending or not self._feed_one(execution, is_held, clock):
                return True
            self._dispatch_changes(execution)
            if stopwatch() > until:
                break
        return False

    def start_pending(self, execution: Execution, is_held: bool) -> datetime | None:
        """After `feed`, log the new waits and start the steps. Returns when to feed again."""
        self._waits.log_new()
        if is_held:
            return None
        if not execution.is_winding_down:
            self._attempts.start_ready()
        return self._waits.next_deadline

    def _dispatch_changes(self, execution: Execution) -> None:
        if execution.fault:
            raise execution.fault
        if execution.inputs.has_changes:
            for call in execution.changes:
                if isinstance(call, StepCall) and self._is_new(call):
                    execution.inputs.admit(call)
        self.outcome_in_progress = None
        for change in execution.changes:
            if isinstance(change, LogEvent):
                self._record(change)
            elif isinstance(change, StepCall):
                self._dispatch_step(change, execution)
            elif change.id in execution.open:
                self._waits.open(change)
            else:
                self._waits.cancel(change)
        execution.changes.clear()

    def _is_new(self, call: StepCall) -> bool:
        return call.id not in self._attempts and self._attempts.is_new(call.id)

    def _dispatch_step(self, call: StepCall, execution: Execution) -> None:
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
            outcome = LogEvent.new(CancelDelivered(self.cancel_reason))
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
        self.outcome_in_progress = outcome
        execution.apply(outcome, message)
        return True
