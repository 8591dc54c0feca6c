"""One run's steps on the native runtime: logs each attempt, runs it, and retries or reports it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from highway_engine.core.driver import title_of
from highway_engine.core.events import AttemptFailed, LogEvent, OutcomeDelivered
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import StepCall, attempt_over
from highway_engine.runtimes.native.history import StepRecord, undelivered
from highway_engine.runtimes.native.journal import NativeJournal
from highway_engine.runtimes.native.kept_results import KeptResults
from highway_engine.runtimes.native.permits import RunPermits
from highway_engine.runtimes.native.worker_context import WorkerContext
from highway_engine.runtimes.shared.at_most_once import make_attempt, recover_attempt
from highway_engine.runtimes.shared.failures import abandon_step, fail_attempt
from highway_engine.runtimes.shared.step_attempt import StepAttempt, stop_attempt
from highway_engine.runtimes.shared.waits import Timers


@dataclass(slots=True)
class _OpenStep:
    call: StepCall
    record: StepRecord
    running: StepAttempt | None = None
    task: asyncio.Task[LogEvent | BaseException] | None = None
    stopper: asyncio.Task[None] | None = None
    has_ended: bool = False
    emitting: int = 0


class NativeAttempts:
    """Implements `dispatch.Attempts`."""

    def __init__(
        self, worker: WorkerContext, run: RunInfo, journal: NativeJournal, timers: Timers
    ) -> None:
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._run = run
        self._services = worker.store.services_for(run, journal.fence)
        self._journal = journal
        self._timers = timers
        self._wake = journal.wake_owner
        self.records: dict[str, StepRecord] = {}
        """The steps that an earlier owner left open."""
        self.kept = KeptResults(run.id)
        self._steps: dict[str, _OpenStep] = {}
        self.ready: dict[str, _OpenStep] = {}
        self.under_way: dict[str, _OpenStep] = {}
        self._permits = RunPermits(worker.store.permits, run.id, journal, self._on_permit)
        self._outcomes: deque[LogEvent] = deque()
        self._logged: set[str | None] = set()  # the outcomes that were logged as undelivered

    def __contains__(self, step_id: str) -> bool:
        return step_id in self._steps

    @property
    def has_work(self) -> bool:
        return bool(self.ready or self.under_way or self._outcomes or self.is_asking)

    @property
    def is_asking(self) -> bool:
        """Whether a step awaits an answer about its permit, which an evicted run would miss."""
        return self._permits.is_asking

    def latest(self) -> str | None:
        return title_of(next(reversed(self._steps.values())).call) if self._steps else None

    def is_new(self, step_id: str) -> bool:
        return step_id not in self.records

    def open(self, call: StepCall) -> None:
        step = self._steps[call.id] = _OpenStep(call, self.records.pop(call.id, StepRecord()))
        if step.record.outcome:
            self._logged.add(call.id)
            self._end(step, step.record.outcome)
        elif result := self.kept.take(call):
            self._journal.add(call.started(step.record.attempts + 1, self._worker.name))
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
        """Log each attempt's `step_started`. Its function is called once that is committed."""
        for step_id, step in self.ready.items():
            if step.call.limits and not self._permits.may_start(step.call):
                continue
            started = step.call.started(step.record.attempts + 1, self._worker.name)
            self._journal.add(started, partial(self._launch, step, started))
            self.under_way[step_id] = step
        self.ready.clear()

    def on_called(self, step_id: str) -> None:
        """There is room for the step under its limits."""
        if self._permits.take_call(step_id):
            self.ready[step_id] = self._steps[step_id]
            self._wake()
        elif step_id not in self.ready and not self._permits.knows(step_id):
            self._permits.release(step_id)  # an earlier owner has left it in the queue

    def give_back_permits(self) -> None:
        """Of the steps that could start and have not, as in a pause."""
        for step_id in self.ready:
            self._permits.give_back(step_id)

    def hold_back(self, step_id: str) -> None:
        if step := self.under_way.pop(step_id, None):
            self.ready[step_id] = step

    def next_outcome(self) -> LogEvent | None:
        while self._outcomes:
            outcome = self._outcomes.popleft()
            if self._steps.pop(outcome.name or "", None):
                self._journal.add(_delivered(outcome) if outcome.name in self._logged else outcome)
                return outcome
        return None

    def log_undelivered(self, *taken_back: LogEvent) -> None:
        """Log the outcomes that a parked workflow cannot receive, so that no step runs again."""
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
            self._journal.add(abandon_step(step.call, step.record.under_way))
        self._unschedule(step_id)
        if step.task:
            step.task.cancel()

    def cancel_all(self) -> None:
        for step_id in list(self._steps):
            self.cancel(step_id)

    def drop_all(self) -> None:
        """Cancel all steps and log nothing, since this worker no longer owns the run.

        After a rewind of the log, unrepeatable steps continue, for the next owner to use.
        """
        for step in self.under_way.values():
            continues = self._journal.log_was_rewound and not (
                step.call.repeatable or step.emitting
            )
            if step.task and not continues:
                step.task.cancel()
        self._permits.give_back_all()
        for table in (self._steps, self.ready, self.under_way, self._outcomes):
            table.clear()

    def _unschedule(self, step_id: str) -> None:
        self._timers.clear(step_id)
        self._release_permit(step_id)
        self.ready.pop(step_id, None)
        self.under_way.pop(step_id, None)

    def _on_permit(self, step_id: str) -> None:
        self.ready[step_id] = self._steps[step_id]

    def _release_permit(self, step_id: str) -> None:
        if self._permits.knows(step_id):
            self._permits.release(step_id)

    def _launch(self, step: _OpenStep, started: LogEvent) -> None:
        call, record = step.call, step.record
        if call.id in self.under_way:
            record.attempts, record.retry_at = record.attempts + 1, None
            self._permits.note_start(call)
            emit = partial(self._emit, step, record.attempts)
            step.running = StepAttempt(
                self._run,
                call.id,
                record.attempts,
                self._services,
                emit,
                self._worker.engine,
                record.began_in,
            )
            attempt = partial(make_attempt, self._worker.store, call, step.running, started)
            step.task = self._loop.create_task(self._attempt(step, attempt))

    def _recover(self, step: _OpenStep) -> None:
        """End an unrepeatable step that an earlier owner began."""
        call, store = step.call, self._worker.store
        attempt = partial(recover_attempt, store, call, self._run.id, step.record.attempts)
        self.under_way[call.id] = step
        step.task = asyncio.create_task(self._attempt(step, attempt))

    async def _attempt(
        self, step: _OpenStep, attempt: Callable[[], Awaitable[LogEvent]]
    ) -> LogEvent | BaseException:
        call = step.call
        try:
            result: LogEvent | BaseException = await attempt()
        except BaseException as error:  # even SystemExit fails only the step
            result = error
        step.task = step.running = None  # both lead back to the step, and would keep it in memory
        if not step.stopper and call.id in self.under_way:
            del self.under_way[call.id]
            self._release_permit(call.id)
            if isinstance(result, LogEvent):
                self._end(step, result)
            else:
                self._fail(step, result)
            self._wake()
        return result

    async def _stop(
        self, step: _OpenStep, running: StepAttempt, attempt: asyncio.Task[LogEvent | BaseException]
    ) -> None:
        outcome = await stop_attempt(step.call, running, attempt)
        if self.under_way.pop(step.call.id, None):
            self._release_permit(step.call.id)
            self._end(step, outcome)
            self._wake()

    def _end(self, step: _OpenStep, outcome: LogEvent) -> None:
        step.has_ended = True
        self._outcomes.append(outcome)

    def _fail(self, step: _OpenStep, error: BaseException) -> None:
        call, record, clock = step.call, step.record, self._worker.store.clock
        record.failures += 1
        failed = fail_attempt(call, self._run.id, record.attempts, record.failures, error, clock)
        if retry_at := failed.read(AttemptFailed).retry_at:
            record.retry_at = retry_at
            self._journal.add(failed)
            self._timers.set(call.id, retry_at)
        else:
            self._end(step, failed)

    def _emit(self, step: _OpenStep, attempt: int, event: LogEvent) -> asyncio.Future[None]:
        """A future and no coroutine, so that a reply's delta needs no task."""
        committed = self._loop.create_future()
        if step.call.id not in self.under_way or step.record.attempts != attempt:
            committed.set_exception(attempt_over())
        else:
            step.emitting += 1
            self._journal.add(event, partial(_on_emitted, step, committed))
            self._journal.flush()
        return committed


def _on_emitted(step: _OpenStep, committed: asyncio.Future[None]) -> None:
    step.emitting -= 1
    if not committed.done():
        committed.set_result(None)


def _delivered(outcome: LogEvent) -> LogEvent:
    return LogEvent.new(OutcomeDelivered(outcome.name or ""))
