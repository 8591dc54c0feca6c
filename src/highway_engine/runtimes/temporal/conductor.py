"""Drives a run's code from inside its Temporal workflow.

The code runs in the shared `Execution`, as on the native runtime. What it asks for becomes
activities, timers and child workflows, and Temporal's history decides the order of the outcomes.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

import msgspec
from temporalio import workflow
from temporalio.exceptions import TemporalError

from highway_engine.core.driver import Snapshot
from highway_engine.core.errors import CrashLoop, LimitExceeded, describe
from highway_engine.core.events import Entry, EventType
from highway_engine.core.runs import Status, status_after
from highway_engine.core.values import decode
from highway_engine.core.workflows import Program, as_program, registered
from highway_engine.definitions import compile_definition
from highway_engine.runtimes.shared.dispatch import Dispatcher
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.waits import Waits
from highway_engine.runtimes.temporal.attempts import Attempts
from highway_engine.runtimes.temporal.journal import Journal
from highway_engine.runtimes.temporal.wire import TASK_TIMEOUT, Carry, Excerpt, Standing, label
from highway_engine.store.ownership import MAX_CRASHES

# Well within Temporal's own limits, past which it would end or block the workflow unannounced.
MAX_HISTORY_EVENTS = 20_000
MAX_HISTORY_BYTES = 20 * 2**20
MAX_SIGNALS = 9000
MAX_CHILD_WORKFLOWS = 1000
LONGEST_TIMER = timedelta(days=3650)


class Conductor:
    def __init__(self, opening: Excerpt, carry: Carry, on_record: Callable[[Entry], None]) -> None:
        self.run = opening.run
        self._program = _program_of(opening)
        self._on_record = on_record
        self._woken = asyncio.Event()
        self._wake = self._woken.set
        self._journal = Journal(self.run, carry, self._standing, self._wake)
        self._waits = Waits(self._journal.add)
        self._attempts = Attempts(self.run, self._journal, self._waits.timers, self._wake)
        self._dispatcher = Dispatcher(self._journal, self._attempts, self._waits, self._record)
        self._dispatcher.cancel_reason = carry.cancel_reason
        self._read, self._read_at = carry.read, carry.read_at
        self._paused = carry.paused
        self._parked = False
        self._ending: Status | None = None  # set once the code has ended or taken a snapshot
        self._alarm: tuple[datetime, asyncio.Task[None]] | None = None
        self._children = 0
        self._signals = 0

        self._started, *entries = opening.entries
        self._beginning = self._started
        for entry in entries:
            if entry.is_message:
                self._waits.inbox.put(entry)
            else:
                self._beginning = entry

    @property
    def carry(self) -> Carry:
        unread, cancel_reason = self._waits.inbox.unread(), self._dispatcher.cancel_reason
        standing = self._journal.batch, self._read, unread, self._paused, cancel_reason
        return Carry(*standing, self._read_at, self._journal.seen)

    def receive(self, entries: list[Entry]) -> None:
        """Take in what came from outside. A relay may repeat itself, but leaves no gap."""
        self._signals += 1
        if entries and entries[-1].seq > self._read:
            self._journal.see(entries[-1])
        for entry in entries:
            if entry.seq <= self._read:
                if self._read_at and entry.at > self._read_at and self._ending is None:
                    self._journal.doubt_standing()  # no repeat, so the log has gone back
                continue
            self._read, self._read_at = entry.seq, max(entry.at, self._read_at or entry.at)
            if entry.is_message:
                self._waits.inbox.put(entry)
                continue
            if entry.type != EventType.WORKFLOW_PARKED:
                self._obey(entry)
            if self._ending is None:
                self._journal.doubt_standing()
        self._wake()

    async def conduct(self) -> Entry:
        """Run the code up to its end or its next snapshot, and return that entry once written."""
        self._ending = None
        ending = await self._execute()
        self._attempts.cancel_all()
        self._set_alarm(None)
        if isinstance(ending, Snapshot):
            self._waits.cancel_all()
            ending = self._beginning = Entry.of(EventType.SNAPSHOT_TAKEN, ending)
            self._ending = Status.RUNNING
        else:
            self._ending = status_after(ending)
        self._journal.add(ending)
        await self._journal.drain()
        return ending

    def _obey(self, order: Entry) -> None:
        self._paused, self._parked = order.type == EventType.WORKFLOW_PAUSED, False
        if order.type == EventType.CANCEL_REQUESTED:
            self._dispatcher.cancel_reason = order.payload["reason"]
        self._attempts.hear_order()

    async def _execute(self) -> Entry | Snapshot:
        beginning = self._beginning
        snapshot = Snapshot()
        if beginning.type == EventType.SNAPSHOT_TAKEN:
            snapshot = msgspec.json.decode(beginning.data, type=Snapshot)
        execution = Execution(self._program, self.run, self._started, snapshot, beginning.at)
        execution.known_patches = _Patches()
        self._attempts.inputs = execution.inputs
        try:
            execution.start()
            while self._signals < MAX_SIGNALS and not _history_is_full():
                self._woken.clear()
                is_settled = self._dispatcher.feed(execution, self._is_held, workflow.now)
                if execution.ending:
                    return execution.ending
                self._waits.log_new()
                is_held = self._paused or self._parked
                if not (is_held or execution.is_winding_down):
                    self._attempts.start_ready()
                self._set_alarm(None if is_held else self._waits.next_deadline)
                if is_settled:
                    self._journal.flush()
                    await self._woken.wait()
                else:
                    await self._journal.drain()
        finally:
            execution.abandon()
        overlong = LimitExceeded(
            f"This run's history on Temporal has reached {MAX_HISTORY_EVENTS:,} events, "
            f"{MAX_SIGNALS:,} signals or {MAX_HISTORY_BYTES >> 20} MB. Split the work into child "
            "runs, or call ctx.snapshot() whenever ctx.snapshot_due is true."
        )
        return Entry.of(EventType.WORKFLOW_FAILED, {"error": describe(overlong)})

    def _is_held(self) -> bool:
        """Whether it is paused or parked. A step under which workers keep dying parks it here."""
        if self._attempts.crashing and not (self._paused or self._parked):
            self._park(self._attempts.crashing.name)
        return self._paused or self._parked

    def _record(self, entry: Entry) -> None:
        self._journal.add(entry)
        self._on_record(entry)
        if entry.type == EventType.CHILD_STARTED and self._children < MAX_CHILD_WORKFLOWS:
            self._children += 1
            child = asyncio.create_task(_run_child(**entry.payload))
            child.add_done_callback(self._forget_child)

    def _forget_child(self, _: object) -> None:
        self._children -= 1

    def _park(self, step_name: str) -> None:
        error = CrashLoop(
            f"{MAX_CRASHES} workers in a row died while running step '{step_name}'. "
            "Mend the cause, then resume the run."
        )
        self._journal.add(Entry.of(EventType.WORKFLOW_PARKED, {"error": describe(error)}, "parked"))
        self._parked = True

    def _standing(self) -> Standing:
        if self._ending or self._parked:
            return Standing(self._ending or Status.PARKED)
        status = Status.RUNNING if self._attempts.have_work else Status.SLEEPING
        return Standing(status, self._dispatcher.current_step)

    def _set_alarm(self, at: datetime | None) -> None:
        if self._alarm and (self._alarm[0] != at or self._alarm[1].done()):
            self._alarm[1].cancel()
            self._alarm = None
        if at and not self._alarm:
            seconds = min(max(at - workflow.now(), timedelta()), LONGEST_TIMER).total_seconds()
            timer = asyncio.create_task(workflow.sleep(seconds + 0.001))
            timer.add_done_callback(lambda _: self._wake())
            self._alarm = at, timer


class _Patches:
    """Lets Temporal's patch markers answer `ctx.patched`."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def __contains__(self, name: object) -> bool:
        # The SDK finds the workflow through the running loop, which is the execution's own now.
        inner = asyncio.get_running_loop()
        asyncio._set_running_loop(self._loop)
        try:
            return workflow.patched(str(name))
        finally:
            asyncio._set_running_loop(inner)


async def _run_child(run_id: str, workflow_name: str) -> None:
    """Its end comes as a message in the log, which unlike this handle outlives a snapshot.

    If it cannot be started here, the relay starts it as a workflow of its own.
    """
    with suppress(TemporalError):
        await workflow.execute_child_workflow(
            label(workflow_name),
            id=run_id,
            task_timeout=TASK_TIMEOUT,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
        )


def _history_is_full() -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() > MAX_HISTORY_EVENTS
        or info.get_current_history_size() > MAX_HISTORY_BYTES
    )


def _program_of(opening: Excerpt) -> Program:
    name = opening.run.workflow_name
    if opening.run.definition_id:
        return _compiled(bytes(opening.definition))
    if name not in registered:
        raise LookupError(
            f"A worker has not imported the workflow '{name}'. On Temporal, start every worker "
            "with the same --import."
        )
    return as_program(registered[name])


@lru_cache(maxsize=256)
def _compiled(document: bytes) -> Program:
    return compile_definition(decode(document)).run
