"""One run's steps, as its workflow sees them. Each attempt is an activity named after the step.

A short step is a local activity, if nothing else is under way. Should it take long after all, an
ordinary activity takes over the waiting, and the attempt itself goes on undisturbed.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from temporalio import workflow
from temporalio.exceptions import FailureError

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
from highway_engine.runtimes.temporal.scheduler import Scheduler, may_be_local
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
    is_local: bool = False


class TemporalAttempts:
    """Implements `dispatch.Attempts`."""

    def __init__(
        self, run: RunInfo, journal: TemporalJournal, timers: Timers, scheduler: Scheduler
    ) -> None:
        self._run = run
        self._journal = journal
        self._timers = timers
        self._scheduler = scheduler
        self._short_names: dict[str, bool] = {}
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

    @property
    def needs_ordinary_activity(self) -> bool:
        """Whether `start_ready` has steps to start that are not one short step alone."""
        return len(self._ready) > 1 or not all(self._is_short(s.call) for s in self._ready.values())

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
        is_local = self._scheduler.allows_local and not self.needs_ordinary_activity
        while self._ready and len(self._under_way) < MAX_UNDER_WAY:
            self._start(self._ready.pop(next(iter(self._ready))), is_local=is_local)

    def next_outcome(self) -> LogEvent | None:
        while self._returned:
            opened = self._returned.popleft()
            if self._under_way.pop(opened.step.id, None) and (outcome := self._collect(opened)):
                return outcome
        while self._stopped:
            opened = self._stopped.popleft()
            if opened.step.id in self._steps:
                self.cancel(opened.step.id)
                outcome = opened.call.cancelled(outcome_unknown=opened.step.under_way)
                outcome.at = self._scheduler.now()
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

    def _is_short(self, call: StepCall) -> bool:
        """A name stays as it first was in this history, so a deploy may add or remove the mark."""
        if call.kind == "internal":
            return may_be_local(call)
        if call.name not in self._short_names:
            may_be = (call.short and may_be_local(call)) or not is_live()
            self._short_names[call.name] = may_be and workflow.patched(
                wire.label(f"{ENGINE_PREFIX}short:{call.name}")
            )
        return self._short_names[call.name]

    def _start(
        self, opened: _OpenStep, *, is_local: bool = False, follows_local: bool = False
    ) -> None:
        step, scheduler, attempt = opened.step, self._scheduler, None
        self._under_way[step.id], opened.is_local = opened, is_local
        if is_live():
            attempt = wire.AttemptRequest(
                self._run,
                step,
                calls.pack(opened.call),
                is_local=is_local,
                read=max(self._journal.read, 1) if is_local else None,
                follows_local=follows_local,
                takes_outcome=scheduler.uses_local,
                limits=opened.call.limits,
            )
        name = wire.label(step.name).lstrip(ENGINE_PREFIX) or "step"
        start = scheduler.start_local if is_local else scheduler.start
        # A lost task may not have needed this second activity, and the numbers must match its own.
        batches = (
            self._journal.request() if follows_local else self._journal.seal(is_local=is_local)
        )
        opened.activity = start(name, attempt, batches, id=wire.label(step.id))
        opened.activity.add_done_callback(partial(self._on_return, opened))
        opened.batch, opened.control_events = self._journal.batch, self._control_events

    def _on_return(self, opened: _OpenStep, _: object) -> None:
        self._returned.append(opened)

    def _collect(self, opened: _OpenStep) -> LogEvent | None:
        """Act on what the step's activity has returned. Return the outcome, if that has one."""
        assert opened.activity
        try:
            log_slice = opened.activity.result()
        except FailureError:
            self._send_again(opened)
            return None
        self._journal.confirm(opened.batch)
        if log_slice is None:
            return self._process(opened, None)
        first, last = log_slice.wire_events[0].event, log_slice.wire_events[-1].event
        if first.type == StepStarted.type:
            self.inputs.compare(opened.call, first)
        self._scheduler.note_input(last.at, is_local=opened.is_local)
        self._journal.see(last if last.seq else first)
        if not last.seq and (begun := opened.step.after(first)):
            self._journal.add_outcome(
                wire.Outcome(begun.next_key, log_slice.wire_events[-1], log_slice.payload_digest)
            )
        if opened.is_local and last.type == StepStarted.type:
            self._start(opened, follows_local=True)
            return None
        return self._process(opened, last)

    def _send_again(self, opened: _OpenStep) -> None:
        """For why an ordinary activity may fail, see `calls.function_of`."""
        if opened.is_local:
            self._start(opened, follows_local=True)
            return
        self._timers.set(opened.step.id, workflow.now() + SEND_AGAIN_AFTER)
        if opened.is_stopping:
            self._stopped.append(opened)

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
        elif opened.is_local:  # it was refused, for a reason that Temporal has yet to show
            self._scheduler.require_ordinary()
            self._ready[step.id] = opened
        elif step.attempts - before.attempts >= MAX_CRASHES:
            self._blocked[step.id], self.crashing = opened, step
        elif opened.control_events == self._control_events:
            self._blocked[step.id] = opened
        else:
            self._ready[step.id] = opened
        return None
