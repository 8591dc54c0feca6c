"""A run that this worker owns and keeps in memory.

The workflow runs ahead of the log: an outcome is applied at once, and is committed together with
all that it caused. That makes a step cost one commit. It is safe because nothing leaves the
process, not a step and not a reply, until its own entry is committed.
"""

import asyncio
import logging
import time
from datetime import datetime, timedelta

import msgspec

from highway_engine.core import clock
from highway_engine.core.driver import Snapshot
from highway_engine.core.errors import CrashLoop, EngineError, Failure, WorkflowStalled, describe
from highway_engine.core.events import FINAL_TYPES, Entry, EventType
from highway_engine.core.runs import FINAL_STATUSES, Status, status_after
from highway_engine.core.workflows import Program
from highway_engine.runtimes.native.attempts import Attempts
from highway_engine.runtimes.native.history import Bookmark, History, read_history
from highway_engine.runtimes.native.host import Host
from highway_engine.runtimes.native.journal import Journal, Standing
from highway_engine.runtimes.shared.dispatch import Dispatcher
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.waits import Waits
from highway_engine.store.database import patiently
from highway_engine.store.ownership import MAX_CRASHES, Claim

logger = logging.getLogger(__name__)

REPLAY_SLICE_SECONDS = 0.002
PARKED_RECHECK = timedelta(seconds=60)
STALLED_RECHECK = timedelta(minutes=10)  # each try holds up the worker


class Resident:
    """Implements `journal.Owner`."""

    def __init__(self, host: Host, claim: Claim) -> None:
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._claim = claim
        self._run = claim.run
        self.tenant_id = claim.run.tenant_id
        self._claimed_at = clock.now()
        self.journal = Journal(host.store, claim, self)
        self._waits = Waits(self.journal.add)
        self._attempts = Attempts(host, claim.run, self.journal, self._waits.timers)
        self._dispatcher = Dispatcher(self.journal, self._attempts, self._waits, self.journal.add)

        self._program: Program | None = None
        self._execution: Execution | None = None
        self._may_have_children = False  # from before its last snapshot
        self._early: list[Entry] | None = []  # what comes in while the log is being replayed
        self._paused = claim.status is Status.PAUSED
        self._verdict: Standing | None = None  # set once the run has ended or is parked
        self._parked_for: Failure | None = None  # until the run shows that it can go on
        self._leaving = False
        self._unfinished_business = False
        self._wake_due = False
        self._alarm: tuple[datetime, asyncio.TimerHandle] | None = None
        self._task = asyncio.create_task(self._load())

    @property
    def contents(self) -> object:
        """All that the run holds in memory, and nothing of its worker's."""
        return self._claim, self._execution, self._waits.inbox

    def wake(self) -> None:
        if not self._wake_due:
            self._wake_due = True
            self._loop.call_soon(self._advance)

    def leave(self) -> None:
        """Hand the run back to the database. It must be idle."""
        self._leaving = True
        self.journal.flush()

    def standing(self) -> Standing:
        if self._verdict:  # a parked run stays here until its steps have ended
            if self._attempts.under_way:
                return msgspec.structs.replace(self._verdict, release=False)
            return self._verdict
        busy = self._attempts.have_work or self._unfinished_business
        status = Status.PAUSED if self._paused else Status.RUNNING if busy else Status.SLEEPING
        if self._paused:
            due_at = None
        elif busy or self._dispatcher.cancel_reason is not None or self._waits.have_mail:
            due_at = self._claimed_at
        else:
            due_at = self._waits.next_deadline
        return Standing(status, self._dispatcher.current_step, due_at, self._leaving)

    def receive(self, entry: Entry) -> None:
        if self._early is not None:
            self._early.append(entry)
            return
        if entry.is_message:
            self._waits.inbox.put(entry)
        elif entry.type == EventType.WORKFLOW_PAUSED:
            self._paused = True
            for started in self.journal.retract(EventType.STEP_STARTED):
                self._attempts.hold_back(started.name or "")
        elif entry.type == EventType.WORKFLOW_RESUMED:
            self._paused = False
        elif entry.type == EventType.CANCEL_REQUESTED:
            self._paused, self._dispatcher.cancel_reason = False, entry.payload["reason"]
        elif entry.type in FINAL_TYPES:
            self._attempts.drop_all()
            self._conclude(status_after(entry), has_family=True)
        if self._verdict and self._verdict.status not in FINAL_STATUSES:
            # It was about to be parked. Whoever claims it next will see this entry.
            status = Status.PAUSED if self._paused else Status.PARKED
            self._verdict = Standing(status, None, self._claimed_at, release=True)
        self.wake()

    def written(self) -> None:
        if self._unfinished_business:
            self.wake()
        elif not self._wake_due:  # whatever else concerns the workflow has woken it
            self.journal.flush()

    def caught_up(self) -> None:
        if self._verdict:
            if self._verdict.status in FINAL_STATUSES and self._task.done():
                self._task = asyncio.create_task(self._wrap_up(self._verdict))
        elif self._unfinished_business:
            self.wake()
        elif not self._attempts.under_way:
            self._host.mark(self._run.id, idle=True)

    def unwritable(self, error: BaseException) -> None:
        self._attempts.drop_all()
        self._park(error)

    def gone(self) -> None:
        self._leaving = True
        self._task.cancel()
        self._attempts.drop_all()
        self._drop_execution()
        self._set_alarm(None)
        self._host.forget(self._run.id, self)

    async def _load(self) -> None:
        claim, store = self._claim, self._host.store
        if claim.status in FINAL_STATUSES:
            self._conclude(claim.status, has_family=True)
        else:
            try:
                if claim.status is Status.PARKED:
                    run = await patiently(store.runs.describe, self.tenant_id, self._run.id)
                    self._parked_for = run.error
                history = await patiently(read_history, store.events, claim)
                self._dispatcher.cancel_reason = history.cancel_reason
                if claim.crashes >= MAX_CRASHES:
                    raise CrashLoop(
                        f"{claim.crashes} workers in a row died while running this run. "
                        "Mend the cause, then resume it."
                    )
                self._program = await patiently(self._host.load_program, self._run)
                await self._replay(history)
                if claim.status is Status.PARKED:
                    self.journal.add(Entry.of(EventType.WORKFLOW_RESUMED, {"by": self._host.name}))
            except Exception as error:
                self._park(error)
        early, self._early = self._early or [], None
        for entry in early:
            if entry.type in FINAL_TYPES:
                self.journal.discard()
            self.receive(entry)
        self.wake()

    def _begin(self, bookmark: Bookmark, at: datetime) -> Execution:
        assert self._program
        self._may_have_children = bookmark.operations > 0
        self._execution = Execution(self._program, self._run, self._claim.started, bookmark, at)
        return self._execution

    async def _replay(self, history: History) -> None:
        execution = self._begin(history.bookmark, history.began_at)
        pause_at = time.monotonic() + REPLAY_SLICE_SECONDS
        for _ in history.replay(execution):
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + REPLAY_SLICE_SECONDS
        self._attempts.records, self._waits.logged_before = history.steps, history.logged_waits
        self._attempts.kept.load(history.journal)
        for seq in sorted(history.messages):
            self._waits.inbox.put(history.messages[seq])

    def _advance(self) -> None:
        self._wake_due = False
        if self._early is not None:
            return
        if self._execution and not self._leaving:
            self._host.mark(self._run.id, idle=False)
            try:
                self._feed_outcomes(self._execution)
            except Exception as error:
                self._take_back_outcome()
                self._park(error)
            self._parked_for = None
        elif self._verdict:
            self._attempts.log_undelivered()
        self.journal.flush()

    def _feed_outcomes(self, execution: Execution) -> None:
        is_settled = self._dispatcher.feed(execution, self._is_held, clock.now, time.monotonic)
        self._unfinished_business = not is_settled
        if isinstance(execution.ending, Entry):
            self._finish(execution.ending, execution)
        elif execution.ending:
            self._take_snapshot(execution.ending)
        else:
            self._waits.log_new()
            held = self._is_held()
            if not (held or execution.is_winding_down):
                self._attempts.start_ready()
            self._set_alarm(None if held else self._waits.next_deadline)

    def _is_held(self) -> bool:
        return self._paused or self._host.draining

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        self._attempts.cancel_all()
        self._waits.cancel_all()
        self._drop_execution()
        bookmark = Bookmark(
            **msgspec.structs.asdict(snapshot),
            through=self.journal.seen,
            unread=self._waits.inbox.unread(),
            cancel_reason=self._dispatcher.cancel_reason,
        )
        taken = Entry.of(EventType.SNAPSHOT_TAKEN, bookmark)
        self.journal.replay_from = bookmark.through + 1
        self.journal.add(taken, lambda: self._begin_again(bookmark, taken.at))
        self._unfinished_business = True

    def _begin_again(self, bookmark: Bookmark, at: datetime) -> None:
        if not (self._verdict or self._leaving):
            self._begin(bookmark, at).start()
            self.wake()

    def _finish(self, final: Entry, execution: Execution) -> None:
        self._attempts.cancel_all()
        self.journal.add(final)
        has_family = execution.has_children or self._may_have_children
        self._conclude(status_after(final), has_family=has_family)

    def _conclude(self, status: Status, *, has_family: bool) -> None:
        """A run with relatives stays owned, and due, until they have been told of its end."""
        self._drop_execution()
        self._set_alarm(None)
        if has_family or self._run.parent_id:
            self._verdict = Standing(status, None, self._claimed_at)
        else:
            self._verdict = Standing(status, release=True)

    async def _wrap_up(self, verdict: Standing) -> None:
        await patiently(self._host.store.family.wrap_up, self._run)
        self._verdict = Standing(verdict.status, release=True)
        self.journal.flush()

    def _take_back_outcome(self) -> None:
        """Replay takes an outcome's effects as logged. These are not, so it must come again."""
        if outcome := self._dispatcher.unsettled:
            self.journal.take_back_last()
            if outcome.type not in (EventType.WAIT_COMPLETED, EventType.CANCEL_DELIVERED):
                self._attempts.log_undelivered(outcome)
        self._attempts.log_undelivered()

    def _park(self, error: BaseException) -> None:
        """A parked run is tried again now and then. Only a new reason is worth an entry."""
        self._drop_execution()
        self._set_alarm(None)
        failure = describe(error)
        if self._parked_for and self._parked_for["message"].startswith(failure["message"]):
            self.journal.retract(EventType.WORKFLOW_RESUMED)
        elif not self._paused:
            cause = error.__cause__ if isinstance(error, EngineError) else error
            # Not the message, which may quote a step's input.
            logger.warning("Run %s is parked as %s", self._run.id, failure["code"], exc_info=cause)
            self.journal.add(Entry.of(EventType.WORKFLOW_PARKED, {"error": failure}, "parked"))
        status = Status.PAUSED if self._paused else Status.PARKED
        recheck = STALLED_RECHECK if isinstance(error, WorkflowStalled) else PARKED_RECHECK
        due_at = None if isinstance(error, CrashLoop) else clock.now() + recheck
        self._verdict = Standing(status, None, due_at, release=True)

    def _drop_execution(self) -> None:
        if self._execution:
            self._execution.abandon()
            self._execution = None

    def _set_alarm(self, at: datetime | None) -> None:
        if self._alarm and self._alarm[0] != at:
            self._alarm[1].cancel()
            self._alarm = None
        if at and not self._alarm:
            self._alarm = at, clock.call_at(at, self._ring)

    def _ring(self) -> None:
        self._alarm = None
        self.wake()
