"""A run that this worker owns and keeps in memory.

The workflow runs ahead of the log: an outcome is applied at once, and is committed together with
all that it caused. That makes a step cost one commit. It is safe because nothing leaves the
process, not a step and not a reply, until its own entry is committed.
"""

import asyncio
import logging
from datetime import datetime, timedelta

import msgspec

from highway_engine.core import clock
from highway_engine.core.driver import Snapshot
from highway_engine.core.errors import CrashLoop, describe
from highway_engine.core.events import FINAL_TYPES, SENT_TYPES, Entry, EventType
from highway_engine.core.runs import FINAL_STATUSES, Status, status_after
from highway_engine.core.steps import StepCall
from highway_engine.core.workflows import Program
from highway_engine.runtimes.native.attempts import Attempts
from highway_engine.runtimes.native.history import Bookmark, History, read_history
from highway_engine.runtimes.native.host import Host
from highway_engine.runtimes.native.journal import Journal, Standing
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.waits import Waits
from highway_engine.store.database import patiently
from highway_engine.store.ownership import MAX_CRASHES, Claim

logger = logging.getLogger(__name__)

OUTCOMES_PER_COMMIT = 1000
PARKED_RECHECK = timedelta(seconds=60)


class Resident:
    """Implements `journal.Owner`."""

    def __init__(self, host: Host, claim: Claim) -> None:
        self._host = host
        self._claim = claim
        self._run = claim.run
        self._claimed_at = clock.now()
        self.journal = Journal(host.store, claim, self)
        self._waits = Waits(self.journal.add)
        self._attempts = Attempts(host, claim.run, self.journal, self._waits.timers, self.wake)

        self._program: Program | None = None
        self._execution: Execution | None = None
        self._history = History(Bookmark(), claim.started.at)
        self._early: list[Entry] | None = []  # what comes in while the log is being read
        self._paused = claim.status is Status.PAUSED
        self._cancel_reason: str | None = None
        self._verdict: Standing | None = None  # set once the run has ended or is parked
        self._leaving = False
        self._unfinished_business = False
        self._wake_due = False
        self._alarm: tuple[datetime, asyncio.TimerHandle] | None = None
        self._task = asyncio.create_task(self._load())

    def wake(self) -> None:
        if not self._wake_due:
            self._wake_due = True
            asyncio.get_running_loop().call_soon(self._advance)

    def leave(self) -> None:
        """Hand the run back to the database. It must be idle."""
        self._leaving = True
        self.journal.flush()

    def standing(self) -> Standing:
        if self._verdict:
            return self._verdict
        busy = self._attempts.have_work or self._unfinished_business
        status = Status.PAUSED if self._paused else Status.RUNNING if busy else Status.SLEEPING
        if self._paused:
            due_at = None
        elif busy or self._cancel_reason is not None or self._waits.have_mail:
            due_at = self._claimed_at
        else:
            due_at = self._waits.next_deadline
        current_step = self._waits.approval() or self._attempts.latest() or self._waits.latest()
        return Standing(status, current_step, due_at, self._leaving)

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
            self._paused, self._cancel_reason = False, entry.payload["reason"]
        elif entry.type in FINAL_TYPES:
            self._attempts.drop_all()
            self._conclude(status_after(entry), has_family=True)
        if self._verdict and self._verdict.status not in FINAL_STATUSES:
            # It was about to be parked. Whoever claims it next will see this entry.
            status = Status.PAUSED if self._paused else Status.PARKED
            self._verdict = Standing(status, None, self._claimed_at, release=True)
        self.wake()

    def caught_up(self) -> None:
        if self._verdict:
            if self._task.done():
                self._task = asyncio.create_task(self._wrap_up(self._verdict))
        elif self._unfinished_business:
            self.wake()
        elif not self._attempts.under_way:
            self._host.mark(self._run.id, idle=True)

    def unwritable(self, error: BaseException) -> None:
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
                self._history = await patiently(read_history, store.events, claim)
                self._cancel_reason = self._history.cancel_reason
                if claim.crashes >= MAX_CRASHES:
                    raise CrashLoop(
                        f"{claim.crashes} workers in a row died while running this run. "
                        "Mend the cause, then resume it."
                    )
                self._program = await patiently(self._host.load_program, self._run)
                self._begin(self._history)
                if claim.status is Status.PARKED:
                    self.journal.add(Entry.of(EventType.WORKFLOW_RESUMED, {"by": self._host.name}))
            except Exception as error:
                await self._park_once(error)
        early, self._early = self._early or [], None
        for entry in early:
            if entry.type in FINAL_TYPES:
                self.journal.discard()
            self.receive(entry)
        self.wake()

    def _begin(self, history: History) -> None:
        assert self._program
        self._history = history
        self._execution = Execution(
            self._program, self._run, self._claim.started, history.bookmark, history.began_at
        )
        history.replay(self._execution)
        for seq in sorted(history.messages):
            self._waits.inbox.put(history.messages[seq])
        history.journal, history.messages = [], {}

    def _advance(self) -> None:
        self._wake_due = False
        if self._early is not None:
            return
        if self._execution and not self._leaving:
            self._host.mark(self._run.id, idle=False)
            try:
                self._feed_outcomes(self._execution)
            except Exception as error:
                logger.exception("Run %s is parked by an unexpected error", self._run.id)
                self._park(error)
        self.journal.flush()

    def _feed_outcomes(self, execution: Execution) -> None:
        held = self._paused or self._host.draining
        self._unfinished_business = False
        for _ in range(OUTCOMES_PER_COMMIT):
            self._take_changes(execution)
            if execution.ending or not self._feed_one(execution, held):
                break
        else:
            self._take_changes(execution)
            self._unfinished_business = True
        if isinstance(execution.ending, Entry):
            self._finish(execution.ending, execution)
        elif execution.ending:
            self._take_snapshot(execution.ending)
        else:
            self._waits.log_new()
            if not held:
                self._attempts.start_ready()
            self._set_alarm(None if held else self._waits.next_deadline)

    def _take_changes(self, execution: Execution) -> None:
        for change in execution.changes:
            if isinstance(change, Entry):
                self.journal.add(change)
            elif isinstance(change, StepCall):
                if change.id in execution.open:
                    self._attempts.open(change, self._history.steps.pop(change.id, None))
                elif change.id in self._attempts:
                    self._attempts.cancel(change.id)
            elif change.id in execution.open:
                self._waits.open(change, logged=change.id in self._history.logged_waits)
            else:
                self._waits.cancel(change)
        execution.changes.clear()

    def _feed_one(self, execution: Execution, held: bool) -> bool:
        """Decide what happens next, if anything does. The log keeps this order for replay."""
        message = None
        if outcome := self._attempts.next_outcome():
            pass
        elif held:
            return False
        elif self._cancel_reason is not None:
            delivered = Entry.of(EventType.CANCEL_DELIVERED, {"reason": self._cancel_reason})
            outcome, self._cancel_reason = delivered, None
        elif due := self._waits.next_due(clock.now()):
            operation_id, message = due
            if operation_id in self._attempts:
                self._attempts.retry(operation_id)
                return True
            outcome = self._waits.complete(operation_id, message)
        else:
            return False
        self.journal.add(outcome, taken=message is not None and message.type in SENT_TYPES)
        execution.apply(outcome, message)
        return True

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        self._attempts.cancel_all()
        self._waits.cancel_all()
        self._drop_execution()
        bookmark = Bookmark(
            **msgspec.structs.asdict(snapshot),
            through=self.journal.seen,
            unread=self._waits.inbox.unread(),
            cancel_reason=self._cancel_reason,
        )
        taken = Entry.of(EventType.SNAPSHOT_TAKEN, bookmark)
        self.journal.replay_from = bookmark.through + 1
        self.journal.add(taken, lambda: self._begin_again(History(bookmark, taken.at)))
        self._unfinished_business = True

    def _begin_again(self, history: History) -> None:
        if not (self._verdict or self._leaving):
            self._begin(history)
            self.wake()

    def _finish(self, final: Entry, execution: Execution) -> None:
        self._attempts.cancel_all()
        self.journal.add(final)
        may_have_children = execution.has_children or self._history.bookmark.operations > 0
        self._conclude(status_after(final), has_family=may_have_children)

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

    async def _park_once(self, error: BaseException) -> None:
        """A parked run is tried again now and then. Only a new reason is worth an entry."""
        if self._cancel_reason is not None:
            reason = {"reason": self._cancel_reason}
            self.journal.add(Entry.of(EventType.WORKFLOW_CANCELLED, reason))
            self._conclude(Status.CANCELLED, has_family=True)
            return
        run = await patiently(self._host.store.runs.describe, self._run.tenant_id, self._run.id)
        self._park(error, is_news=run.error != describe(error) and not self._paused)

    def _park(self, error: BaseException, *, is_news: bool = True) -> None:
        self._attempts.drop_all()
        self._drop_execution()
        self.journal.retract(EventType.STEP_STARTED)
        if is_news:
            logger.warning("Run %s is parked: %s", self._run.id, error)
            parked = Entry.of(EventType.WORKFLOW_PARKED, {"error": describe(error)}, "parked")
            self.journal.add(parked)
        status = Status.PAUSED if self._paused else Status.PARKED
        due_at = None if isinstance(error, CrashLoop) else clock.now() + PARKED_RECHECK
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
