"""The one Temporal workflow. Its type is the name of what it runs, and its id is the run's."""

import asyncio
from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from highway_engine.core.events import (
    LogEvent,
    SignalReceived,
    SnapshotTaken,
    UpdateReceived,
    UpdateReplied,
    WorkflowCancelled,
    WorkflowFailed,
)
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.runs import status_after
from highway_engine.core.values import Json, JsonObject
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.codec import INLINE_BYTES, MAX_PAYLOAD_BYTES
from highway_engine.runtimes.temporal.coordinator import RunCoordinator

_QUERY_PREFIX = "get_"
_REGISTRY = "highway_engine.registry"


class UseRegistry(Interceptor):
    """Has a Worker or a Replayer find workflows and tools here, not in the default registry."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[_REGISTRY] = lambda: self._registry


@workflow.defn(dynamic=True, sandboxed=False)
class Entity:
    def __init__(self) -> None:
        self._coordinator: RunCoordinator | None = None
        self._early: list[LogEvent] = []
        self._sending = asyncio.Lock()
        self._updates = 0
        self._replies: dict[int, Json] = {}
        self._closing = False

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> JsonObject:
        living = asyncio.create_task(self._live(_first(args, wire.Carry())))

        def is_over() -> bool:
            return living.done() and bool(living.exception() or workflow.all_handlers_finished())

        while not is_over():
            try:
                await workflow.wait_condition(is_over)
            except asyncio.CancelledError:
                if (reason := workflow.cancellation_reason()) is None:
                    raise
                run = (await self._opened()).run
                request = [run.tenant_id, run.id, reason]
                await workflow.execute_activity(wire.CANCEL, args=request, **wire.ACTIVITY)
        ending, coordinator = living.result()
        if ending.type == SnapshotTaken.type:
            workflow.continue_as_new(coordinator.carry)
        return _result(ending)

    @workflow.signal(name=wire.DELIVER)
    def deliver(self, excerpt: wire.Excerpt) -> None:
        if self._coordinator:
            self._coordinator.receive(excerpt.events)
        else:
            self._early += excerpt.events

    @workflow.signal(dynamic=True)
    async def signal(self, name: str, args: Sequence[RawValue]) -> None:
        try:
            await self._send(SignalReceived.type, name, args)
        except ApplicationError as refusal:
            workflow.logger.warning("The signal %r was refused: %s", name, refusal.message)

    @workflow.update(dynamic=True)
    async def update(self, name: str, args: Sequence[RawValue]) -> Json:
        self._updates += 1
        try:
            seq = await self._send(UpdateReceived.type, name, args)
            await workflow.wait_condition(lambda: seq in self._replies or self._closing)
            if seq not in self._replies:
                raise ApplicationError(
                    f"The update is event {seq} of the run's log, where any reply will be too."
                )
            reply = self._replies.pop(seq)
            if not _fits(reply):
                raise ApplicationError(
                    f"The reply to event {seq} is too large for Temporal. It is in the run's log."
                )
            return reply
        finally:
            self._updates -= 1

    @workflow.query(dynamic=True)
    def query(self, name: str, args: Sequence[RawValue]) -> wire.Lookup:
        if not name.startswith(_QUERY_PREFIX) or name == _QUERY_PREFIX or not name.isprintable():
            raise ApplicationError("A query is get_ and a variable's name, such as get_history.")
        return wire.Lookup(workflow.info().workflow_id, name.removeprefix(_QUERY_PREFIX))

    async def _live(self, carry: wire.Carry) -> tuple[LogEvent, RunCoordinator]:
        opening = await workflow.execute_activity(wire.OPEN, carry, **wire.ACTIVITY)
        registry = workflow.extern_functions().get(_REGISTRY, lambda: default_registry)()
        self._coordinator = RunCoordinator(opening, carry, registry, self._note_reply)
        self._coordinator.receive(self._early)
        ending = await self._coordinator.conduct()
        # An update cannot follow its workflow into a new history, so the old one serves on a while.
        while (
            ending.type == SnapshotTaken.type
            and self._updates
            and not workflow.info().is_continue_as_new_suggested()
        ):
            ending = await self._coordinator.conduct()
        self._closing = True
        return ending, self._coordinator

    async def _opened(self) -> RunCoordinator:
        while self._coordinator is None:
            await workflow.wait_condition(lambda: self._coordinator is not None)
        return self._coordinator

    async def _send(self, kind: str, name: str, args: Sequence[RawValue]) -> int:
        """Put a message in the log. It comes back through the relay, in order with all others."""
        try:
            payload = _first(args, {})
        except (RuntimeError, KeyError):
            raise ApplicationError("A message's payload must be JSON.") from None
        if not _fits(payload):
            raise ApplicationError("This message is too large for Temporal. Send it to the API.")
        async with self._sending:
            sent = wire.Sent((await self._opened()).run, kind, name, payload, str(workflow.uuid4()))
            try:
                return int(await workflow.execute_activity(wire.SEND, sent, **wire.ACTIVITY))
            except ActivityError as error:
                raise ApplicationError(getattr(error.cause, "message", str(error))) from None

    def _note_reply(self, event: LogEvent) -> None:
        if self._updates and (reply := event.read_if(UpdateReplied)):
            self._replies[reply.update_id] = reply.result


def _first(args: Sequence[RawValue], default: Any) -> Any:
    return wire.from_payload(args[0].payload) if args else default


def _fits(value: Json) -> bool:
    return len(wire.to_payload(value).data) <= MAX_PAYLOAD_BYTES


def _result(final: LogEvent) -> JsonObject:
    if final.type == WorkflowFailed.type:
        error = final.read(WorkflowFailed).error
        raise ApplicationError(error["message"][:1000], type=error["type"], non_retryable=True)
    if final.type == WorkflowCancelled.type and workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError
    shown = final.payload if len(final.data) <= INLINE_BYTES else {}
    return {"status": status_after(final).value, **shown}
