"""The activities through which a workflow reaches the store. Each activity is safe to repeat."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from highway_engine.core.errors import Conflict, EngineError, NotFound
from highway_engine.core.events import sent_event
from highway_engine.core.runs import is_uuid
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.attempt_runner import AttemptRunner
from highway_engine.runtimes.temporal.codec import read_slice
from highway_engine.runtimes.temporal.step_slots import StepSlots, no_slot
from highway_engine.store.database.notifier import WORK
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.store import Store

BEAT_AFTER = 0.8
"""The share of an activity's heartbeat time-out after which it beats. Each beat is billed."""


class Activities:
    def __init__(self, store: Store, runner: AttemptRunner, slots: StepSlots) -> None:
        self._store = store
        self._runner = runner
        self._slots = slots

    def all(self) -> list[Callable[..., Any]]:
        return [self.open, self.record, self.step, self.send, self.cancel]

    @activity.defn(name=wire.OPEN)
    async def open(
        self, continue_state: wire.ContinueState, continued_from: str | None = None
    ) -> wire.LogSlice:
        """Read the run's first event, its last snapshot and its unread messages."""
        with _heartbeating():
            return await retry_unavailable(self._open, continue_state, continued_from)

    @activity.defn(name=wire.RECORD)
    async def record(self, batches: wire.WriteRequest | None) -> wire.EventRef | None:
        _require_input(batches)
        with _heartbeating():
            return await retry_unavailable(self._runner.recorder.record, batches)

    @activity.defn(dynamic=True)
    async def step(self, args: Sequence[RawValue]) -> wire.LogSlice | None:
        attempt, batches = (wire.from_payload(arg.payload) for arg in args)
        _require_input(attempt)
        with _heartbeating():
            with self._slots.hold(attempt.run.tenant_id) as has_slot:
                if has_slot:
                    return await self._runner.attempt(attempt, batches)
            await retry_unavailable(self._runner.recorder.record, batches)
            if attempt.is_local:
                return await self._runner.look_up(attempt)
            raise no_slot()

    @activity.defn(name=wire.SEND)
    async def send(self, request: wire.SendRequest) -> int:
        run, control = request.run, self._store.control
        try:
            event = sent_event(request.kind, request.name, request.payload)
            with _heartbeating():
                return (
                    await retry_unavailable(control.send, run.tenant_id, run.id, event, request.key)
                ).seq
        except EngineError as refusal:
            raise ApplicationError(str(refusal), non_retryable=True) from None

    @activity.defn(name=wire.CANCEL)
    async def cancel(self, tenant_id: str, run_id: str, reason: str) -> None:
        with _heartbeating(), suppress(Conflict, NotFound):
            await retry_unavailable(
                self._store.control.cancel, tenant_id, run_id, reason, wire.RUNTIME
            )

    async def _open(
        self, continue_state: wire.ContinueState, continued_from: str | None
    ) -> wire.LogSlice:
        run_id, execution = activity.info().workflow_id or "", activity.info().workflow_run_id
        opened = is_uuid(run_id) and await self._store.outbox.open(
            run_id, wire.RUNTIME, continue_state.batch, execution, continued_from
        )
        if not opened:
            raise ApplicationError(
                "No run is waiting for this workflow. Start runs through Highway Engine's API.",
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,  # as when a run is cancelled at once
            )
        run, snapshot_seq, is_due = opened
        if is_due:
            self._store.notifier.notify(WORK)
        seqs = [1, snapshot_seq, *continue_state.unread] if continue_state.batch else [1]
        return await read_slice(self._store, run, seqs, with_definition=True)


def _require_input(value: object) -> None:
    """Replay builds no inputs, yet it restarts a local activity that has outlasted its task.

    That one fails here, and the workflow sends an ordinary activity in its place.
    """
    if value is None and activity.info().is_local:
        raise ApplicationError(
            "This local activity was started by a replay.", category=ApplicationErrorCategory.BENIGN
        )


@contextmanager
def _heartbeating() -> Iterator[None]:
    info, loop = activity.info(), asyncio.get_running_loop()
    if info.is_local or not info.heartbeat_timeout:
        yield
        return
    seconds = info.heartbeat_timeout.total_seconds() * BEAT_AFTER
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat()
        timer = loop.call_later(seconds, beat)

    timer = loop.call_later(seconds, beat)
    try:
        yield
    finally:
        timer.cancel()
