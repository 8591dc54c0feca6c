"""The activities through which a workflow reaches the store. Each activity is safe to repeat."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from highway_engine.core.errors import Conflict, EngineError, NotFound
from highway_engine.core.events import sent_event
from highway_engine.core.runs import RunInfo, is_uuid
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.attempt_runner import AttemptRunner, cancel_step
from highway_engine.runtimes.temporal.codec import read_slice
from highway_engine.runtimes.temporal.step_slots import StepSlots
from highway_engine.store.database.notifier import WORK
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.reader import Position
from highway_engine.store.recovery.failover import history_ahead_of_log
from highway_engine.store.store import Store
from highway_engine.store.temporal.writer import TemporalAppend

BEAT_SECONDS = 1


class Activities:
    def __init__(self, store: Store, runner: AttemptRunner, slots: StepSlots) -> None:
        self._store = store
        self._runner = runner
        self._slots = slots

    def all(self) -> list[Callable[..., Any]]:
        return [self.open, self.record, self.step, self.send, self.cancel]

    @activity.defn(name=wire.OPEN)
    async def open(self, continue_state: wire.ContinueState) -> wire.LogSlice:
        """Read the run's first event, its last snapshot and its unread messages."""
        async with _heartbeating():
            return await retry_unavailable(
                self._open, activity.info().workflow_id or "", continue_state
            )

    @activity.defn(name=wire.RECORD)
    async def record(self, batches: wire.WriteRequest | None) -> wire.EventRef | None:
        async with _heartbeating():
            return await retry_unavailable(self._record, batches)

    @activity.defn(dynamic=True)
    async def step(self, args: Sequence[RawValue]) -> wire.LogSlice | None:
        attempt, batches = (wire.from_payload(arg.payload) for arg in args)
        async with _heartbeating():
            await retry_unavailable(self._record, batches)
            with self._slots.hold(attempt.run.tenant_id):
                events = await self._runner.attempt(attempt)
        return wire.LogSlice.of(attempt.run, events) if events else None

    @activity.defn(name=wire.SEND)
    async def send(self, request: wire.SendRequest) -> int:
        run, control = request.run, self._store.control
        try:
            event = sent_event(request.kind, request.name, request.payload)
            async with _heartbeating():
                return (
                    await retry_unavailable(control.send, run.tenant_id, run.id, event, request.key)
                ).seq
        except EngineError as refusal:
            raise ApplicationError(str(refusal), non_retryable=True) from None

    @activity.defn(name=wire.CANCEL)
    async def cancel(self, tenant_id: str, run_id: str, reason: str) -> None:
        async with _heartbeating():
            with suppress(Conflict, NotFound):
                await retry_unavailable(
                    self._store.control.cancel, tenant_id, run_id, reason, wire.RUNTIME
                )

    async def _open(self, run_id: str, continue_state: wire.ContinueState) -> wire.LogSlice:
        opened = is_uuid(run_id) and await self._store.outbox.open(
            run_id, wire.RUNTIME, continue_state.batch
        )
        if not opened:
            raise ApplicationError(
                "No run is waiting for this workflow. Start runs through Highway Engine's API.",
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,  # as when a run is cancelled at once
            )
        self._store.notifier.notify(WORK)
        run, snapshot_seq = opened
        seqs = [1, snapshot_seq, *continue_state.unread] if continue_state.batch else [1]
        return await read_slice(self._store, run, seqs, with_definition=True)

    async def _record(self, batches: wire.WriteRequest | None) -> wire.EventRef | None:
        """Write the batches, and return the last event that was new to the log."""
        if batches is None:  # the payload store has dropped them, so they are written already
            return None
        run, last = batches.run, None
        await self._check_log(run, batches.seen)
        for batch in batches.batches:
            for step in batch.cancelled:
                await cancel_step(self._store, run, step)
            write = TemporalAppend(
                run.id,
                run.tenant_id,
                [each.event for each in batch.wire_events],
                status=batch.state.status,
                current_step=batch.state.current_step,
                queued=-batch.freed,
                batch=batch.number,
            )
            await self._store.temporal_log.write_batch(write, self._runner.worker)
            if write.events and write.events[-1].seq:
                last = wire.EventRef(write.events[-1].seq, write.events[-1].at)
        return last

    async def _check_log(self, run: RunInfo, seen: list[wire.EventRef]) -> None:
        """Park a run whose history is ahead of its log, and fail each of its activities."""
        if await self._store.events.has_lost(*[Position(run.id, s.seq, s.at) for s in seen]):
            with suppress(NotFound):
                if not (await self._store.runs.get(run.tenant_id, run.id)).has_ended:
                    await self._store.parking.park(run.id, error := history_ahead_of_log())
                    raise ApplicationError(str(error), category=ApplicationErrorCategory.BENIGN)


@asynccontextmanager
async def _heartbeating() -> AsyncIterator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(BEAT_SECONDS)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
