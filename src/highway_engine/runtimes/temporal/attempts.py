"""One run's steps, as its workflow sees them. Each attempt is an activity named after the step."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from temporalio import workflow
from temporalio.exceptions import ActivityError
from temporalio.workflow import ActivityConfig

from highway_engine.core.driver import title_of
from highway_engine.core.events import (
    ENGINE_PREFIX,
    AttemptFailed,
    InterruptRequested,
    LogEvent,
    StepStarted,
)
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.shared.inputs import InputCheck
from highway_engine.runtimes.shared.waits import Timers
from highway_engine.runtimes.temporal import calls, wire
from highway_engine.runtimes.temporal.journal import TemporalJournal, is_live
from highway_engine.store.scheduling.claims import MAX_CRASHES

MAX_UNDER_WAY = 200
SEND_AGAIN_AFTER = timedelta(seconds=5)


@dataclass(slots=True)
class _OpenStep:
    call: StepCall
    step: wire.StepProgress
    activity: asyncio.Future[wire.LogSlice | None] | None = None
    batch: int = 0
    """The last batch that its activity carried."""
    control_events: int = 0
    """How many control events (pause, resume, cancel) had arrived when its activity began."""
    is_stopping: bool = False


class TemporalAttempts:
    """Implements `dispatch.Attempts`."""

    def __init__(
        self, run: RunInfo, journal: TemporalJournal, timers: Timers, wake: Callable[[], None]
    ) -> None:
        self._run = run
        self._journal = journal
        self._timers = timers
        self._wake = wake
        self._steps: dict[str, _OpenStep] = {}
        self._ready: dict[str, _OpenStep] = {}
        self._under_way: dict[str, _OpenStep] = {}
        self._returned: deque[_OpenStep] = deque()
        self._blocked: dict[str, _OpenStep] = {}
        self._stopped: deque[_OpenStep] = deque()  # they were stopped between attempts
        self._control_events = 0
        self.inputs = InputCheck()
        self.crashing: wire.StepProgress | None = None
        """A step under which workers keep dying. It waits for a resume or a cancel."""

    def __contains__(self, step_id: str) -> bool:
        return step_id in self._steps

    @property
    def has_work(self) -> bool:
        return bool(self._ready or self._under_way or self._blocked)

    def latest(self) -> str | None:
        return title_of(next(reversed(self._steps.values())).call) if self._steps else None

    def is_new(self, step_id: str) -> bool:
        return is_live()

    def open(self, call: StepCall) -> None:
        self._steps[call.id] = self._ready[call.id] = _OpenStep(call, wire.StepProgress.of(call))

    def retry(self, step_id: str) -> None:
        self._timers.clear(step_id)
        self._ready[step_id] = self._steps[step_id]

    def on_control_event(self) -> None:
        """Retry the steps that the store refused to start, as it does while a run is paused."""
        self._control_events += 1
        self._ready = self._blocked | self._ready
        self._blocked, self.crashing = {}, None

    def start_ready(self) -> None:
        while self._ready and len(self._under_way) < MAX_UNDER_WAY:
            step_id = next(iter(self._ready))
            opened = self._under_way[step_id] = self._ready.pop(step_id)
            step = opened.step
            attempt = (
                wire.AttemptRequest(self._run, step, calls.pack(opened.call)) if is_live() else None
            )
            options = wire.ACTIVITY if step.repeatable else wire.UNREPEATABLE_ACTIVITY
            opened.activity = workflow.start_activity(
                wire.label(step.name).lstrip(ENGINE_PREFIX) or "step",
                args=[attempt, self._journal.seal()],
                **options | ActivityConfig(activity_id=wire.label(step_id)),
            )
            opened.batch, opened.control_events = self._journal.batch, self._control_events
            opened.activity.add_done_callback(partial(self._on_return, opened))

    def next_outcome(self) -> LogEvent | None:
        while self._returned:
            opened = self._returned.popleft()
            if opened.activity and self._under_way.pop(opened.step.id, None):
                try:
                    log_slice = opened.activity.result()
                except ActivityError:  # see `calls.function_of`
                    self._timers.set(opened.step.id, workflow.now() + SEND_AGAIN_AFTER)
                    if opened.is_stopping:
                        self._stopped.append(opened)
                    continue
                self._journal.confirm(opened.batch)
                events = log_slice.events if log_slice else []
                if events:
                    self._journal.see(events[-1])
                if events and events[0].type == StepStarted.type:
                    self.inputs.compare(opened.call, events[0])
                if outcome := self._process(opened, events[-1] if events else None):
                    return outcome
        while self._stopped:
            opened = self._stopped.popleft()
            if opened.step.id in self._steps:
                self.cancel(opened.step.id)
                outcome = opened.call.cancelled(outcome_unknown=opened.step.under_way)
                outcome.at = workflow.now()
                return outcome
        return None

    def stop(self, step_id: str) -> None:
        """The activity reads the request in the log, and returns once the step has ended."""
        opened = self._steps[step_id]
        if opened.is_stopping:
            return
        opened.is_stopping = True
        if step_id in self._under_way:
            self._journal.add(LogEvent.new(InterruptRequested(step_id)))
        else:
            self._stopped.append(opened)

    def cancel(self, step_id: str) -> None:
        opened = self._steps.pop(step_id)
        if opened.activity:
            self._journal.cancel(opened.step)
            opened.activity.cancel()
        self._timers.clear(step_id)
        for table in (self._ready, self._under_way, self._blocked):
            table.pop(step_id, None)

    def cancel_all(self) -> None:
        for step_id in list(self._steps):
            self.cancel(step_id)

    def _on_return(self, opened: _OpenStep, activity: asyncio.Future[wire.LogSlice | None]) -> None:
        if not activity.cancelled():
            activity.exception()  # so that asyncio does not warn if it is never read
        self._returned.append(opened)
        self._wake()

    def _process(self, opened: _OpenStep, last: LogEvent | None) -> LogEvent | None:
        """Act on the step's last event so far. Return it if it is the outcome."""
        before = opened.step
        step = before.after(last) if last else before
        if step is None:
            del self._steps[before.id]
            return last
        opened.step = step
        if opened.is_stopping:
            self._stopped.append(opened)
        elif last and (failed := last.read_if(AttemptFailed)) and failed.retry_at:
            self._timers.set(step.id, failed.retry_at)
        elif step.attempts - before.attempts >= MAX_CRASHES:
            self._blocked[step.id], self.crashing = opened, step
        elif opened.control_events == self._control_events:
            self._blocked[step.id] = opened
        else:
            self._ready[step.id] = opened
        return None
