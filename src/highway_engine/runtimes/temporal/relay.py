"""Starts each run's workflow, and signals it with the events that others add to the run's log.

A client is answered once its message is in the log, which leaves the run due until Temporal has
the message too. So a crash in between loses nothing, and at worst repeats a delivery.

The first try at a delivery costs no commit: one worker makes it, with no lease, and the workflow's
next write to the log says that it has arrived. A run that is still due after that is leased.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowExecutionDescription
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from highway_engine.core.errors import Conflict, EngineError, Unavailable
from highway_engine.core.events import (
    INBOX_TYPES,
    CancelRequested,
    LogEvent,
    WorkflowParked,
    WorkflowPaused,
    WorkflowResumed,
)
from highway_engine.core.runs import FINAL_STATUSES, RunInfo
from highway_engine.runtimes.temporal import wire
from highway_engine.store.database.notifier import WORK
from highway_engine.store.store import Store
from highway_engine.store.temporal.outbox import OutboxLease

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.25
MAX_AT_ONCE = 100
STALLED_SECONDS = 1
REMEMBERED_SECONDS = 3
LEFT_TO_PARENT = timedelta(seconds=5)  # how long a parent has to start its child's workflow
LOST_RECHECK = timedelta(seconds=60)

_CONTROL_TYPES = {
    WorkflowPaused.type,
    WorkflowResumed.type,
    CancelRequested.type,
    WorkflowParked.type,  # a workflow that can answer is not parked any more
}
_ACTIVITY_RESULTS = (
    EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED,
    EventType.EVENT_TYPE_MARKER_RECORDED,
)
_RELAYED = [*INBOX_TYPES, *_CONTROL_TYPES]


class WorkflowLost(EngineError):
    code = "workflow_lost"


@dataclass(slots=True)
class _Try:
    """What this relay has done for a run lately."""

    at: float
    last_seq: int
    """Of the run's log at the time."""
    signalled: tuple[int, datetime] | None = None
    """The `seq` and time of the last event that Temporal has taken."""


def _is_left_to_parent(lease: OutboxLease) -> bool:
    """A parent starts its child's workflow, unless the child has had to wait for a limit."""
    is_new_child = lease.run.parent_id is not None and not lease.relayed_seq
    return is_new_child and not lease.has_tickets and lease.age <= LEFT_TO_PARENT


class Relay:
    def __init__(
        self,
        store: Store,
        client: Client,
        task_queue: str,
        task_timeout: timedelta,
        worker_id: Callable[[], int | None],
    ) -> None:
        self._store = store
        self._client = client
        self._task_queue = task_queue
        self._task_timeout = task_timeout
        self._worker_id = worker_id
        self._tries: dict[str, _Try] = {}  # oldest first
        self._relaying: set[str] = set()
        self._stalled: set[str] = set()
        self._work = asyncio.Event()

    async def run(self) -> None:
        self._store.notifier.listen(WORK, self._work.set)
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._work.clear()
                with suppress(Unavailable):
                    for lease in await self._due():
                        self._relaying.add(lease.run.id)
                        tasks.create_task(self._serve(lease))
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._work.wait()

    async def _due(self) -> list[OutboxLease]:
        stale = time.monotonic() - REMEMBERED_SECONDS
        for run_id in list(takewhile(lambda key: self._tries[key].at < stale, self._tries)):
            del self._tries[run_id]
        tried = {run_id: each.last_seq for run_id, each in self._tries.items()}
        free = max(MAX_AT_ONCE - len(self._relaying - self._stalled), 0)
        return await self._store.outbox.due(
            wire.RUNTIME, self._worker_id(), list(self._relaying), tried, free
        )

    async def _serve(self, lease: OutboxLease) -> None:
        """If this fails, the run stays due and some relay tries again."""
        try:
            if lease.status in FINAL_STATUSES:
                await self._finish(lease)
            elif not _is_left_to_parent(lease):
                await self._deliver(lease)
        except (Unavailable, RPCError) as error:
            logger.warning("Run %s could not be relayed to Temporal yet: %s", lease.run.id, error)
        except Exception:
            logger.exception("Run %s could not be relayed", lease.run.id)
        finally:
            self._relaying.discard(lease.run.id)
            self._work.set()

    async def _deliver(self, lease: OutboxLease) -> None:
        run, position = lease.run, lease.relayed_seq
        tried = self._tries[run.id] = self._tries.pop(run.id, _Try(0, 0))
        tried.at, tried.last_seq = time.monotonic(), lease.last_seq
        if position == 0:
            if not await self._start(run):
                return await self._park(
                    lease,
                    "has an open workflow of another installation with this run's id. Give each "
                    "installation a namespace of its own.",
                )
            position = 1
        while position < lease.last_seq:
            page = await self._store.events.page(run.id, position, types=_RELAYED)
            events = [event for event in page if event.is_message or event.type in _CONTROL_TYPES]
            if tried.signalled and tried.signalled in [(event.seq, event.at) for event in events]:
                events = [event for event in events if event.seq > tried.signalled[0]]
            if events:
                if not await self._signal(lease, events):
                    return await self._report_lost(lease, events)
                tried.signalled = events[-1].seq, events[-1].at
            position = page[-1].seq if page else lease.last_seq
        if lease.is_leased:
            await self._store.outbox.release(lease, position, None)
        return None

    async def _start(self, run: RunInfo) -> bool:
        """False if another installation uses this id, as equal idempotency keys can cause."""
        try:
            await self._client.start_workflow(
                wire.label(run.workflow_name),
                wire.ContinueState(version=wire.WITH_LOCAL_ACTIVITIES),
                id=run.id,
                request_eager_start=True,
                task_queue=self._task_queue,
                task_timeout=self._task_timeout,
            )
        except WorkflowAlreadyStartedError:
            existing = await self._client.get_workflow_handle(run.id).describe()
            if existing.task_queue != self._task_queue:
                return False
            if await self._is_left_over(existing):
                with _unless_closed():
                    handle = self._client.get_workflow_handle(run.id, run_id=existing.run_id)
                    await handle.terminate(reason="Its run was deleted.")
                return await self._start(run)
        return True

    async def _is_left_over(self, existing: WorkflowExecutionDescription) -> bool:
        """Whether this workflow belongs to a deleted run whose idempotency key was used again.

        If so, it has completed its first activity, `$open`, although this run is still unopened.
        """
        handle = self._client.get_workflow_handle(existing.id, run_id=existing.run_id)
        async for event in handle.fetch_history_events():
            if event.event_type in _ACTIVITY_RESULTS:
                return await self._store.outbox.is_unopened(existing.id)
        return False

    async def _signal(self, lease: OutboxLease, events: list[LogEvent]) -> bool:
        handle = self._client.get_workflow_handle(lease.run.id)
        delivery = wire.LogSlice.of(lease.run, events)
        delivery.sent_at = self._store.clock.now()
        with _unless_closed():
            await handle.signal(wire.DELIVER, delivery)
            return True
        return False

    async def _report_lost(self, lease: OutboxLease, events: list[LogEvent]) -> None:
        """The run is parked and not failed, since a wrong address or namespace looks the same."""
        run = lease.run
        for event in events:
            if request := event.read_if(CancelRequested):
                with suppress(Conflict):
                    asked = request.reason, request.by
                    await self._store.control.cancel(run.tenant_id, run.id, *asked, force=True)
        await self._park(
            lease,
            "has no open workflow for this run. If it was terminated there, cancel the run. "
            "Otherwise check HWE_TEMPORAL_ADDRESS and HWE_TEMPORAL_NAMESPACE.",
        )

    async def _park(self, lease: OutboxLease, problem: str) -> None:
        error = WorkflowLost(f"Namespace '{self._client.namespace}' on Temporal {problem}")
        await self._store.parking.park(lease.run.id, error)
        await self._store.outbox.release(lease, lease.relayed_seq, LOST_RECHECK)

    async def _notify_related_runs(self, run: RunInfo) -> None:
        """If this waits on a locked row, it stops counting towards MAX_AT_ONCE."""
        timer = asyncio.get_running_loop().call_later(STALLED_SECONDS, self._stalled.add, run.id)
        try:
            await self._store.children.after_end(run)
        finally:
            timer.cancel()
            self._stalled.discard(run.id)

    async def _finish(self, lease: OutboxLease) -> None:
        if lease.has_tickets:
            self._store.gates.wake()
        await self._notify_related_runs(lease.run)
        if lease.ended_from_outside and lease.relayed_seq:
            await self._store.payloads.drop(lease.run.id)
            with _unless_closed():
                handle = self._client.get_workflow_handle(lease.run.id)
                await handle.terminate(reason="The run was cancelled with no clean-up.")
        await self._store.outbox.release(lease, lease.relayed_seq, None)


@contextmanager
def _unless_closed() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
