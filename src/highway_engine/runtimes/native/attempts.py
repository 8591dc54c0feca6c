"""Runs one run's steps: logs each attempt, makes it, and retries or reports it."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from highway_engine.core import clock
from highway_engine.core.errors import EngineError
from highway_engine.core.events import Entry, EventType
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import RunningStep, StepCall, attempt_over
from highway_engine.runtimes.native.history import StepRecord, undelivered
from highway_engine.runtimes.native.host import Host
from highway_engine.runtimes.native.journal import Journal
from highway_engine.runtimes.native.kept import KeptResults
from highway_engine.runtimes.shared.agenda import Timers
from highway_engine.runtimes.shared.at_most_once import make_attempt, recover_attempt
from highway_engine.runtimes.shared.stopping import stop_attempt

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class _Step:
    call: StepCall
    record: StepRecord
    running: RunningStep | None = None
    task: asyncio.Task[Entry | BaseException] | None = None
    stopper: asyncio.Task[None] | None = None
    has_ended: bool = False
    emitting: int = 0


class Attempts:
    def __init__(self, host: Host, run: RunInfo, journal: Journal, timers: Timers) -> None:
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._run = run
        self._services = host.store.services_for(run, journal.tenure)
        self._journal = journal
        self._timers = timers
        self._wake = journal.wake_owner
        self.records: dict[str, StepRecord] = {}
        """The steps that an earlier owner left open."""
        self.kept = KeptResults(run.id)
        self._steps: dict[str, _Step] = {}
        self.ready: dict[str, _Step] = {}
        self.under_way: dict[str, _Step] = {}
        self._outcomes: deque[Entry] = deque()
        self._logged: set[str | None] = set()  # the outcomes that were logged as undelivered

    def __contains__(self, step_id: str) -> bool:
        return step_id in self._steps

    @property
    def have_work(self) -> bool:
        return bool(self.ready or self.under_way or self._outcomes)

    def latest(self) -> str | None:
        return next(reversed(self._steps.values())).call.name if self._steps else None

    def is_new(self, step_id: str) -> bool:
        return step_id not in self.records

    def open(self, call: StepCall) -> None:
        step = self._steps[call.id] = _Step(call, self.records.pop(call.id, StepRecord()))
        if step.record.outcome:
            self._logged.add(call.id)
            self._end(step, step.record.outcome)
        elif result := self.kept.take(call):
            self._journal.add(call.started(step.record.attempts + 1, self._host.name))
            self._end(step, result)
        elif step.record.retry_at:
            self._timers.set(call.id, step.record.retry_at)
        elif step.record.under_way and not call.repeatable:
            self._recover(step)
        else:
            self.ready[call.id] = step

    def retry(self, step_id: str) -> None:
        self._timers.clear(step_id)
        self.ready[step_id] = self._steps[step_id]

    def start_ready(self) -> None:
        """Log the intent to make each attempt. It is made only once that is committed."""
        for step_id, step in self.ready.items():
            started = step.call.started(step.record.attempts + 1, self._host.name)
            self._journal.add(started, partial(self._launch, step, started))
            self.under_way[step_id] = step
        self.ready.clear()

    def hold_back(self, step_id: str) -> None:
        if step := self.under_way.pop(step_id, None):
            self.ready[step_id] = step

    def next_outcome(self) -> Entry | None:
        while self._outcomes:
            outcome = self._outcomes.popleft()
            if self._steps.pop(outcome.name or "", None):
                self._journal.add(_delivered(outcome) if outcome.name in self._logged else outcome)
                return outcome
        return None

    def log_undelivered(self, *taken_back: Entry) -> None:
        """Keep the outcomes that a parked workflow cannot take, so that no step runs again."""
        for outcome in (*taken_back, *self._outcomes):
            if outcome.name not in self._logged:
                self._journal.add(undelivered(outcome))
        self._outcomes.clear()

    def stop(self, step_id: str) -> None:
        step = self._steps[step_id]
        if step.has_ended or step.stopper:
            return
        if step.task and step.running:
            step.stopper = asyncio.create_task(self._stop(step, step.running, step.task))
        else:
            self._unschedule(step_id)
            self._end(step, step.call.cancelled(outcome_unknown=step.record.under_way))

    def cancel(self, step_id: str) -> None:
        step = self._steps.pop(step_id)
        if (step.record.attempts or step_id in self.under_way) and step_id not in self._logged:
            unknown = step.record.under_way and not step.call.repeatable
            self._journal.add(step.call.cancelled(outcome_unknown=unknown))
        self._unschedule(step_id)
        if step.task:
            step.task.cancel()

    def cancel_all(self) -> None:
        for step_id in list(self._steps):
            self.cancel(step_id)

    def drop_all(self) -> None:
        """Stop everything and log nothing, for a run that is no longer ours to write.

        If its log has gone back, unrepeatable steps go on, and the next owner gets their outcomes.
        """
        for step in self.under_way.values():
            goes_on = self._journal.was_rewound and not (step.call.repeatable or step.emitting)
            if step.task and not goes_on:
                step.task.cancel()
        for table in (self._steps, self.ready, self.under_way, self._outcomes):
            table.clear()

    def _unschedule(self, step_id: str) -> None:
        self._timers.clear(step_id)
        self.ready.pop(step_id, None)
        self.under_way.pop(step_id, None)

    def _launch(self, step: _Step, started: Entry) -> None:
        call, record = step.call, step.record
        if call.id in self.under_way:
            record.attempts, record.retry_at = record.attempts + 1, None
            emit = partial(self._emit, step, record.attempts)
            step.running = RunningStep(
                self._run, call.id, record.attempts, self._services, emit, record.began_in
            )
            attempt = partial(make_attempt, self._host.store, call, step.running, started)
            step.task = self._loop.create_task(self._attempt(step, attempt))

    def _recover(self, step: _Step) -> None:
        """End an unrepeatable step that an earlier owner began."""
        call, store = step.call, self._host.store
        attempt = partial(recover_attempt, store, call, self._run.id, step.record.attempts)
        self.under_way[call.id] = step
        step.task = asyncio.create_task(self._attempt(step, attempt))

    async def _attempt(
        self, step: _Step, attempt: Callable[[], Awaitable[Entry]]
    ) -> Entry | BaseException:
        call = step.call
        try:
            result: Entry | BaseException = await attempt()
        except BaseException as error:  # even SystemExit fails only the step
            result = error
        step.task = step.running = None  # both lead back to the step, and would keep it in memory
        if not step.stopper and call.id in self.under_way:
            del self.under_way[call.id]
            if isinstance(result, Entry):
                self._end(step, result)
            else:
                self._fail(step, result)
            self._wake()
        return result

    async def _stop(
        self, step: _Step, running: RunningStep, attempt: asyncio.Task[Entry | BaseException]
    ) -> None:
        outcome = await stop_attempt(step.call, running, attempt)
        if self.under_way.pop(step.call.id, None):
            self._end(step, outcome)
            self._wake()

    def _end(self, step: _Step, outcome: Entry) -> None:
        step.has_ended = True
        self._outcomes.append(outcome)

    def _fail(self, step: _Step, error: BaseException) -> None:
        call, record = step.call, step.record
        if not isinstance(error, EngineError):
            logger.info("Step %s of run %s failed", call.id, self._run.id, exc_info=error)
        record.failures += 1
        pause = call.pause_after(record.failures, error)
        retry_at = None if pause is None else clock.now() + timedelta(seconds=pause)
        failed = call.failed(record.attempts, error, retry_at)
        if retry_at is None:
            self._end(step, failed)
        else:
            record.retry_at = retry_at
            self._journal.add(failed)
            self._timers.set(call.id, retry_at)

    async def _emit(self, step: _Step, attempt: int, entry: Entry) -> None:
        if step.call.id not in self.under_way or step.record.attempts != attempt:
            raise attempt_over()
        committed = asyncio.Event()
        self._journal.add(entry, committed.set)
        self._journal.flush()
        step.emitting += 1
        try:
            await committed.wait()
        finally:
            step.emitting -= 1


def _delivered(outcome: Entry) -> Entry:
    return Entry.of(EventType.OUTCOME_DELIVERED, {"step_id": outcome.name}, outcome.name)
