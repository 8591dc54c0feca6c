"""A run that this worker owns and keeps in memory.

The workflow runs ahead of the log: an outcome is applied at once, and is committed together with
all that it caused. That makes a step cost one commit. It is safe because nothing leaves the
process, not a step and not a reply, until its own event is committed.
"""

import asyncio
import contextvars
import logging
import time
from datetime import datetime, timedelta

import msgspec

from highway_engine.core import events
from highway_engine.core.errors import CrashLoop, EngineError, Failure, WorkflowStalled, describe
from highway_engine.core.events import LogEvent
from highway_engine.core.runs import FINAL_STATUSES, Status, status_after
from highway_engine.core.workflows import Program
from highway_engine.runtimes.native.attempts import NativeAttempts
from highway_engine.runtimes.native.history import History, NativeSnapshot, read_history
from highway_engine.runtimes.native.journal import NativeJournal, Piggyback, RunState
from highway_engine.runtimes.native.worker_context import WorkerContext
from highway_engine.runtimes.shared.crash_isolation import crash_loop
from highway_engine.runtimes.shared.dispatch import Dispatcher
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.waits import Waits
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.scheduling.claims import MAX_CRASHES, Claim

logger = logging.getLogger(__name__)

REPLAY_SLICE_SECONDS = 0.002
PARKED_RECHECK = timedelta(seconds=60)
STALLED_RECHECK = timedelta(minutes=10)  # each retry blocks the worker's event loop


class ActiveRun:
    """Implements `journal.JournalOwner`."""

    def __init__(self, worker: WorkerContext, claim: Claim) -> None:
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._claim = claim
        self._run = claim.run
        self.tenant_id = claim.run.tenant_id
        self._clock = worker.store.clock
        self._claimed_at = self._clock.now()
        self.journal = NativeJournal(worker.store, claim, self)
        self._waits = Waits(self.journal.add)
        self._attempts = NativeAttempts(worker, claim.run, self.journal, self._waits.timers)
        self._dispatcher = Dispatcher(self.journal, self._attempts, self._waits, self.journal.add)

        self._program: Program | None = None
        self._execution: Execution | None = None
        self._may_have_children = False  # started before its last snapshot
        self._buffered: list[LogEvent] | None = []  # events that arrive during replay
        self._paused = claim.status is Status.PAUSED
        self._stopped_state: RunState | None = None  # set once the run has ended or is parked
        self._park_reason: Failure | None = None  # cleared once the code has run again
        self._is_releasing = False
        self._has_more_to_apply = False
        self._wake_due = False
        self.may_piggyback = True
        self._alarm: tuple[datetime, asyncio.TimerHandle] | None = None
        self._task = asyncio.create_task(self._load())

    @property
    def contents(self) -> object:
        """The roots from which the run's memory is measured. None of them leads to the worker."""
        return self._claim, self._execution, self._waits.inbox

    def wake(self) -> None:
        if not self._wake_due:
            self._wake_due = True
            self._loop.call_soon(self._advance)

    def piggyback(self, message: LogEvent, key: str | None) -> Piggyback | None:
        """If this idle run waits for the message, commit it with its effects, to save a commit."""
        is_ready = self._execution and not (self._is_releasing or self._wake_due or self._is_held())
        if not (is_ready and self.journal.is_caught_up and self._waits.inbox.awaits(message)):
            return None
        piggyback = self.journal.piggyback(message, key)
        self._waits.inbox.put(piggyback.message)
        contextvars.Context().run(self._advance)  # the run must not inherit the sender's variables
        return piggyback

    def on_called(self, step_id: str) -> None:
        """There is room for a step that waits under a limit."""
        if self._execution and self._buffered is None:
            self._attempts.on_called(step_id)

    def release(self) -> None:
        """Give up ownership of the run, which must be idle."""
        self._is_releasing = True
        self.journal.flush()

    def state(self) -> RunState:
        if self._stopped_state:  # a parked run stays here until its steps have ended
            if self._attempts.under_way:
                return msgspec.structs.replace(self._stopped_state, release=False)
            return self._stopped_state
        busy = self._attempts.has_work or self._has_more_to_apply
        status = Status.PAUSED if self._paused else Status.RUNNING if busy else Status.SLEEPING
        if self._paused:
            due_at = None
        elif busy or self._dispatcher.cancel_reason is not None or self._waits.has_message:
            due_at = self._claimed_at
        else:
            due_at = self._waits.next_deadline
        return RunState(status, self._dispatcher.current_step, due_at, self._is_releasing)

    def receive(self, event: LogEvent) -> None:
        if self._buffered is not None:
            self._buffered.append(event)
            return
        if event.is_message:
            self._waits.inbox.put(event)
        elif event.type == events.WorkflowPaused.type:
            self._paused = True
            for started in self.journal.retract(events.StepStarted.type):
                self._attempts.hold_back(started.name or "")
        elif event.type == events.WorkflowResumed.type:
            self._paused = False
        elif request := event.read_if(events.CancelRequested):
            self._paused, self._dispatcher.cancel_reason = False, request.reason
        elif event.type in events.FINAL_TYPES:
            self._attempts.drop_all()
            self._mark_ended(status_after(event), may_have_children=True)
        if self._stopped_state and self._stopped_state.status not in FINAL_STATUSES:
            # It was about to be parked. Whoever claims it next will see this event.
            status = Status.PAUSED if self._paused else Status.PARKED
            self._stopped_state = RunState(status, None, self._claimed_at, release=True)
        self.wake()

    def on_written(self) -> None:
        if self._has_more_to_apply:
            self.wake()
        elif not self._wake_due:  # anything else that concerns the workflow has woken it already
            self.journal.flush()

    def on_caught_up(self) -> None:
        if self._stopped_state:
            if self._stopped_state.status in FINAL_STATUSES and self._task.done():
                self._task = asyncio.create_task(self._notify_related_runs(self._stopped_state))
        elif self._has_more_to_apply:
            self.wake()
        elif not (self._attempts.under_way or self._attempts.is_asking):
            self._worker.mark(self._run.id, idle=True)

    def on_rejected(self, error: BaseException) -> None:
        self._attempts.drop_all()
        self._park(error)

    def on_closed(self) -> None:
        self._is_releasing = True
        self._task.cancel()
        self._attempts.drop_all()
        self._drop_execution()
        self._set_alarm(None)
        self._worker.forget(self._run.id, self)

    async def _load(self) -> None:
        claim, store = self._claim, self._worker.store
        if claim.status in FINAL_STATUSES:
            self._mark_ended(claim.status, may_have_children=True)
        else:
            try:
                if claim.status is Status.PARKED:
                    run = await retry_unavailable(store.runs.describe, self.tenant_id, self._run.id)
                    self._park_reason = run.error
                history = await retry_unavailable(read_history, store.events, claim)
                self._dispatcher.cancel_reason = history.cancel_reason
                if claim.crashes >= MAX_CRASHES:
                    raise crash_loop("this run", claim.crashes)
                self._program = await retry_unavailable(self._worker.load_program, self._run)
                await self._replay(history)
                if claim.status is Status.PARKED:
                    self.journal.add(LogEvent.new(events.WorkflowResumed(self._worker.name)))
            except Exception as error:
                self._park(error)
        buffered, self._buffered = self._buffered or [], None
        for event in buffered:
            if event.type in events.FINAL_TYPES:
                self.journal.discard()
            self.receive(event)
        self.wake()

    def _new_execution(self, snapshot: NativeSnapshot, at: datetime) -> Execution:
        assert self._program
        self._may_have_children = snapshot.operations > 0
        self._execution = Execution(
            self._program,
            self._run,
            self._claim.started,
            snapshot,
            at,
            self._worker.engine.registry,
        )
        return self._execution

    async def _replay(self, history: History) -> None:
        execution = self._new_execution(history.snapshot, history.began_at)
        pause_at = time.monotonic() + REPLAY_SLICE_SECONDS
        for _ in history.replay(execution):
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + REPLAY_SLICE_SECONDS
        self._attempts.records, self._waits.logged_before = history.steps, history.logged_waits
        self._attempts.kept.load(history.own_events)
        for seq in sorted(history.messages):
            self._waits.inbox.put(history.messages[seq])

    def _advance(self) -> None:
        self._wake_due = False
        if self._buffered is not None:
            return
        if self._execution and not self._is_releasing:
            self._worker.mark(self._run.id, idle=False)
            try:
                self._feed_outcomes(self._execution)
            except Exception as error:
                self._retract_outcome()
                self._park(error)
            self._park_reason = None
        elif self._stopped_state:
            self._attempts.log_undelivered()
        if not self._has_more_to_apply or self._stopped_state:
            self._attempts.give_back_permits()
        self.journal.flush()

    def _feed_outcomes(self, execution: Execution) -> None:
        is_done = self._dispatcher.feed(execution, self._is_held, self._clock.now, time.monotonic)
        self._has_more_to_apply = not is_done
        if isinstance(execution.ending, LogEvent):
            self._finish(execution.ending, execution)
        elif execution.ending:
            self._take_snapshot(execution.ending)
        else:
            self._set_alarm(self._dispatcher.start_pending(execution, self._is_held()))

    def _is_held(self) -> bool:
        return self._paused or self._worker.draining

    def _take_snapshot(self, requested: events.SnapshotTaken) -> None:
        self._attempts.cancel_all()
        self._waits.cancel_all()
        self._drop_execution()
        snapshot = NativeSnapshot(
            **msgspec.structs.asdict(requested),
            through=self.journal.seen,
            unread=self._waits.inbox.unread(),
            cancel_reason=self._dispatcher.cancel_reason,
        )
        taken = LogEvent.new(snapshot)
        self.journal.replay_from = snapshot.through + 1
        self.journal.add(taken, lambda: self._restart(snapshot, taken.at))
        self._has_more_to_apply = True

    def _restart(self, snapshot: NativeSnapshot, at: datetime) -> None:
        if not (self._stopped_state or self._is_releasing):
            self._new_execution(snapshot, at).start()
            self.wake()

    def _finish(self, final: LogEvent, execution: Execution) -> None:
        self._attempts.cancel_all()
        self.journal.add(final)
        may_have_children = execution.has_children or self._may_have_children
        self._mark_ended(status_after(final), may_have_children=may_have_children)

    def _mark_ended(self, status: Status, *, may_have_children: bool) -> None:
        """A run with a parent or children stays owned, and due, until they are told of its end."""
        self._drop_execution()
        self._set_alarm(None)
        if may_have_children or self._run.parent_id:
            self._stopped_state = RunState(status, None, self._claimed_at)
        else:
            self._stopped_state = RunState(status, release=True)

    async def _notify_related_runs(self, state: RunState) -> None:
        await retry_unavailable(self._worker.store.children.after_end, self._run)
        self._stopped_state = RunState(state.status, release=True)
        self.journal.flush()

    def _retract_outcome(self) -> None:
        """The code failed on the last outcome. Keep it from replay, so that it is applied anew."""
        if outcome := self._dispatcher.outcome_in_progress:
            self.journal.retract_last()
            if outcome.type not in (events.WaitCompleted.type, events.CancelDelivered.type):
                self._attempts.log_undelivered(outcome)
        self._attempts.log_undelivered()

    def _park(self, error: BaseException) -> None:
        """A parked run is retried periodically. An event is logged only if the reason is new."""
        self._drop_execution()
        self._set_alarm(None)
        failure = describe(error)
        if self._park_reason and self._park_reason["message"].startswith(failure["message"]):
            self.journal.retract(events.WorkflowResumed.type)
        elif not self._paused:
            cause = error.__cause__ if isinstance(error, EngineError) else error
            # Not the message, which may quote a step's input.
            logger.warning("Run %s is parked as %s", self._run.id, failure["code"], exc_info=cause)
            self.journal.add(LogEvent.new(events.WorkflowParked(failure)))
        status = Status.PAUSED if self._paused else Status.PARKED
        recheck = STALLED_RECHECK if isinstance(error, WorkflowStalled) else PARKED_RECHECK
        due_at = None if isinstance(error, CrashLoop) else self._clock.now() + recheck
        self._stopped_state = RunState(status, None, due_at, release=True)

    def _drop_execution(self) -> None:
        if self._execution:
            self._execution.abandon()
            self._execution = None

    def _set_alarm(self, at: datetime | None) -> None:
        if self._alarm and self._alarm[0] != at:
            self._alarm[1].cancel()
            self._alarm = None
        if at and not self._alarm:
            self._alarm = at, self._clock.call_at(at, self._on_alarm)

    def _on_alarm(self) -> None:
        self._alarm = None
        self.wake()
