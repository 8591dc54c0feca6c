"""Drives a run's code from inside its Temporal workflow.

The code runs in the shared `Execution`, as on the native runtime. What it asks for becomes
activities, timers and child workflows, and Temporal's history decides the order of the outcomes.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta

from temporalio import workflow
from temporalio.exceptions import TemporalError

from highway_engine.core.errors import LimitExceeded, describe
from highway_engine.core.events import (
    CancelRequested,
    ChildStarted,
    LogEvent,
    SnapshotTaken,
    WorkflowFailed,
    WorkflowParked,
    WorkflowPaused,
)
from highway_engine.core.registry import Registry
from highway_engine.core.runs import Status, status_after
from highway_engine.runtimes.shared.crash_isolation import crash_loop
from highway_engine.runtimes.shared.dispatch import Dispatcher
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.runtimes.shared.programs import load_program
from highway_engine.runtimes.shared.waits import Waits
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.attempts import TemporalAttempts
from highway_engine.runtimes.temporal.journal import TemporalJournal
from highway_engine.runtimes.temporal.scheduler import Scheduler, wait_until

# Well within Temporal's own limits, past which it would terminate or block the workflow.
MAX_HISTORY_EVENTS = 20_000
MAX_HISTORY_BYTES = 20 * 2**20
MAX_SIGNALS = 9000
MAX_CHILD_WORKFLOWS = 1000
LOCAL_SURCHARGE = 3
"""A local activity is one event of a history, but takes as long to replay as several."""
LONGEST_TIMER = timedelta(days=3650)


class RunCoordinator:
    def __init__(
        self,
        opened: wire.LogSlice,
        continue_state: wire.ContinueState,
        registry: Registry,
        heartbeat_timeout: timedelta,
        on_record: Callable[[LogEvent], None],
    ) -> None:
        self.run = opened.run
        self._registry = registry
        self._program = load_program(opened.run, registry, bytes(opened.definition))
        self._on_record = on_record
        self._woken = asyncio.Event()
        self._wake = self._woken.set
        scheduler = Scheduler(continue_state.version, heartbeat_timeout, self._wake)
        self._scheduler = scheduler
        self._journal = TemporalJournal(self.run, continue_state, self._status, scheduler)
        self._waits = Waits(self._journal.add)
        self._attempts = TemporalAttempts(self.run, self._journal, self._waits.timers, scheduler)
        self._dispatcher = Dispatcher(self._journal, self._attempts, self._waits, self._record)
        self._dispatcher.cancel_reason = continue_state.cancel_reason
        self._deliveries: deque[wire.LogSlice] = deque()
        self._read_at = continue_state.read_at
        self._paused = continue_state.paused
        self._parked = False
        self._ending: Status | None = None  # set once the code has ended or taken a snapshot
        self._alarm: tuple[datetime, asyncio.Task[None]] | None = None
        self._children = 0
        self._signals = 0

        self._started, *events = opened.events
        self._beginning = self._started
        for event in events:
            if event.is_message:
                self._waits.inbox.put(event)
            else:
                self._beginning = event

    @property
    def continue_state(self) -> wire.ContinueState:
        return wire.ContinueState(
            batch=self._journal.batch,
            read=self._journal.read,
            unread=self._waits.inbox.unread(),
            paused=self._paused,
            cancel_reason=self._dispatcher.cancel_reason,
            read_at=self._read_at,
            seen=self._journal.seen,
            version=wire.WITH_LOCAL_ACTIVITIES,
        )

    def receive(self, delivery: wire.LogSlice) -> None:
        self._signals += 1
        self._deliveries.append(delivery)
        if self._ending or not self._scheduler.uses_local:
            self._take_deliveries()
        self._wake()

    async def run_to_end(self) -> LogEvent:
        """Run the code up to its end or its next snapshot, and return that event once written."""
        if self._ending:  # whether to go on in this history was up to Temporal's timing
            self._scheduler.require_ordinary()
        self._ending = None
        ending = await self._execute()
        self._attempts.cancel_all()
        self._set_alarm(None)
        if isinstance(ending, SnapshotTaken):
            self._waits.cancel_all()
            ending = self._beginning = LogEvent.new(ending)
            self._ending = Status.RUNNING
            self._take_deliveries()
            self._scheduler.require_ordinary()  # `$open` reads the snapshot, so it must be final
        else:
            self._ending = status_after(ending)
        self._journal.add(ending)
        await self._journal.drain()
        return ending

    def _take_deliveries(self) -> bool:
        """Take all at once, so that a cancel comes before a message that is ahead of it."""
        if not self._deliveries:
            return False
        while self._deliveries:
            self._take(self._deliveries.popleft())
        self._scheduler.require_ordinary()
        return True

    def _take(self, delivery: wire.LogSlice) -> None:
        """Process events from the relay, which may repeat some but never skips one."""
        events, journal = delivery.events, self._journal
        if events and events[-1].seq > journal.read:
            journal.see(events[-1])
            self._scheduler.note_input(delivery.sent_at or events[-1].at)
        for event in events:
            if event.seq <= journal.read:
                if self._read_at and event.at > self._read_at and self._ending is None:
                    journal.rewrite_status()  # not a repeat: a failover has rewound the log
                continue
            journal.read, self._read_at = event.seq, max(event.at, self._read_at or event.at)
            if event.is_message:
                self._waits.inbox.put(event)
                continue
            if event.type != WorkflowParked.type:
                self._apply_control_event(event)
            if self._ending is None:
                journal.rewrite_status()

    def _take_due_timer(self) -> bool:
        """Set the clock to Temporal's, if a timer is due by that clock alone."""
        deadline, scheduler = self._waits.next_deadline, self._scheduler
        if deadline is None or not scheduler.now() < deadline <= workflow.now():
            return False
        scheduler.note_input(workflow.now())
        scheduler.require_ordinary()
        return True

    def _apply_control_event(self, event: LogEvent) -> None:
        self._paused, self._parked = event.type == WorkflowPaused.type, False
        if event.type == CancelRequested.type:
            self._dispatcher.cancel_reason = event.read(CancelRequested).reason
        self._attempts.on_control_event()

    async def _execute(self) -> LogEvent | SnapshotTaken:
        beginning = self._beginning
        snapshot = beginning.read_if(SnapshotTaken) or SnapshotTaken()
        execution = _TemporalExecution(
            self._program, self.run, self._started, snapshot, beginning.at, self._registry
        )
        execution.known_patches, execution.runs_steps_itself = _TemporalPatches(), False
        self._attempts.inputs = execution.inputs
        try:
            execution.start()
            while self._signals < MAX_SIGNALS and not _history_is_full(self._scheduler.local_total):
                self._woken.clear()
                self._journal.collect()
                is_done = self._dispatcher.feed(execution, self._is_held, self._scheduler.now)
                if execution.ending:
                    return execution.ending
                await self._go_on(execution, is_done)
        finally:
            execution.abandon()
        overlong = LimitExceeded(
            f"This run's history on Temporal has reached {MAX_HISTORY_EVENTS:,} events, "
            f"{MAX_SIGNALS:,} signals or {MAX_HISTORY_BYTES >> 20} MB. Split the work into child "
            "runs, or call ctx.snapshot() whenever ctx.snapshot_due is true."
        )
        return LogEvent.new(WorkflowFailed(describe(overlong)))

    async def _go_on(self, execution: Execution, is_done: bool) -> None:
        """Start what the code has asked for, and return once there may be more to feed it.

        `scheduler` explains the order in which inputs are taken.
        """
        scheduler, is_held = self._scheduler, self._paused or self._parked
        if not is_done:
            scheduler.require_ordinary()
        # If nothing is written until Temporal has stored this task, any input may go first.
        is_ordinary = not scheduler.allows_local or self._attempts.needs_ordinary_activity
        if is_done and is_ordinary and (self._take_deliveries() or self._take_due_timer()):
            return
        deadline = self._dispatcher.start_pending(execution, is_held)
        if not scheduler.uses_local:
            self._set_alarm(deadline)
        if not is_done:
            await self._journal.drain()
            return
        self._journal.flush()
        if scheduler.local:
            await wait_until(lambda: scheduler.local is None)
        elif self._deliveries:
            self._take(self._deliveries.popleft())
        elif not self._take_due_timer():
            await self._sleep(deadline)

    async def _sleep(self, until: datetime | None) -> None:
        if not self._scheduler.uses_local:
            await self._woken.wait()
            return
        # Each timer is billed. So one that is set stays, if it can only wake the workflow early.
        alarm = self._alarm
        if until and not (alarm and alarm[0] <= until and not alarm[1].done()):
            self._set_alarm(until)
        await wait_until(self._woken.is_set)

    def _is_held(self) -> bool:
        """Whether it is paused or parked. A step under which workers keep dying parks it here."""
        if self._attempts.crashing and not (self._paused or self._parked):
            self._park(self._attempts.crashing.name)
        return self._paused or self._parked

    def _record(self, event: LogEvent) -> None:
        self._journal.add(event)
        self._on_record(event)
        started = event.read_if(ChildStarted)
        if started and not started.is_limited and self._children < MAX_CHILD_WORKFLOWS:
            self._children += 1
            child = asyncio.create_task(_run_child(started.run_id, started.workflow_name))
            child.add_done_callback(self._forget_child)

    def _forget_child(self, _: object) -> None:
        self._children -= 1

    def _park(self, step_name: str) -> None:
        error = crash_loop(f"step '{step_name}'")
        self._journal.add(LogEvent.new(WorkflowParked(describe(error))))
        self._parked = True

    def _status(self) -> wire.StatusUpdate:
        if self._ending or self._parked:
            return wire.StatusUpdate(self._ending or Status.PARKED)
        status = Status.RUNNING if self._attempts.has_work else Status.SLEEPING
        return wire.StatusUpdate(status, self._dispatcher.current_step)

    def _set_alarm(self, at: datetime | None) -> None:
        if self._alarm and (self._alarm[0] != at or self._alarm[1].done()):
            self._alarm[1].cancel()
            self._alarm = None
        if at and not self._alarm:
            seconds = min(max(at - workflow.now(), timedelta()), LONGEST_TIMER).total_seconds()
            timer = asyncio.create_task(workflow.sleep(seconds + 0.001))
            timer.add_done_callback(lambda _: self._wake())
            self._alarm = at, timer


class _TemporalExecution(Execution):
    @property
    def is_replaying(self) -> bool:
        return workflow.unsafe.is_replaying()


class _TemporalPatches:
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
    """Start the child's workflow. If that fails, the relay starts it as a top-level workflow.

    The result is not used. It arrives as a message in the log, which survives a snapshot.
    """
    with suppress(TemporalError):
        await workflow.execute_child_workflow(
            wire.label(workflow_name),
            wire.ContinueState(version=wire.WITH_LOCAL_ACTIVITIES),
            id=run_id,
            task_timeout=workflow.info().task_timeout,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
        )


def _history_is_full(local_activities: int) -> bool:
    info = workflow.info()
    return (
        info.get_current_history_length() + local_activities * LOCAL_SURCHARGE > MAX_HISTORY_EVENTS
        or info.get_current_history_size() > MAX_HISTORY_BYTES
    )
