"""The Temporal workflow class of every run, an "entity workflow" that lives as long as its run.

Its workflow type is the name of the run's workflow, and its workflow id is the run's id.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError, FailureError
from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from highway_engine.core import events
from highway_engine.core.events import LogEvent
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.runs import status_after
from highway_engine.core.values import Json, JsonObject
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.codec import INLINE_BYTES, MAX_PAYLOAD_BYTES
from highway_engine.runtimes.temporal.coordinator import RunCoordinator
from highway_engine.runtimes.temporal.scheduler import wait_until

_QUERY_PREFIX = "get_"
_REGISTRY = "highway_engine.registry"
_HEARTBEAT_TIMEOUT = "highway_engine.heartbeat_timeout"


class UseRegistry(Interceptor):
    """Gives a Worker or a Replayer a registry to use in place of the default one."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[_REGISTRY] = lambda: self._registry


class UseHeartbeatTimeout(Interceptor):
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[_HEARTBEAT_TIMEOUT] = lambda: self._seconds


@workflow.defn(dynamic=True, sandboxed=False)
class Entity:
    def __init__(self) -> None:
        self._coordinator: RunCoordinator | None = None
        self._buffered: list[wire.LogSlice] = []
        # A Replayer has none, and needs none: replay does not compare time-outs.
        seconds = workflow.extern_functions().get(_HEARTBEAT_TIMEOUT, lambda: 1)()
        self._heartbeat_timeout = timedelta(seconds=seconds)
        self._options = wire.activity_options(self._heartbeat_timeout)
        self._sending = asyncio.Lock()
        self._updates = 0
        self._replies: dict[int, Json] = {}
        self._closing = False

    @workflow.run
    async def run(self, args: Sequence[RawValue]) -> JsonObject:
        main = asyncio.create_task(self._execute(_first(args, wire.ContinueState())))

        def is_over() -> bool:
            return main.done() and bool(main.exception() or workflow.all_handlers_finished())

        while not is_over():
            try:
                await workflow.wait_condition(is_over)
            except asyncio.CancelledError:
                if (reason := workflow.cancellation_reason()) is None:
                    raise
                run = (await self._opened()).run
                request = [run.tenant_id, run.id, reason]
                await workflow.execute_activity(wire.CANCEL, args=request, **self._options)
        ending, coordinator = main.result()
        if ending.type == events.SnapshotTaken.type:
            workflow.continue_as_new(coordinator.continue_state)
        return _result(ending)

    @workflow.signal(name=wire.DELIVER)
    def deliver(self, log_slice: wire.LogSlice) -> None:
        if self._coordinator:
            self._coordinator.receive(log_slice)
        else:
            self._buffered.append(log_slice)

    @workflow.signal(dynamic=True)
    async def signal(self, name: str, args: Sequence[RawValue]) -> None:
        try:
            await self._send(events.SignalReceived.type, name, args)
        except ApplicationError as refusal:
            workflow.logger.warning("The signal %r was refused: %s", name, refusal.message)

    @workflow.update(dynamic=True)
    async def update(self, name: str, args: Sequence[RawValue]) -> Json:
        self._updates += 1
        try:
            seq = await self._send(events.UpdateReceived.type, name, args)
            await wait_until(lambda: seq in self._replies or self._closing)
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
    def query(self, name: str, args: Sequence[RawValue]) -> wire.VariableRef:
        if not name.startswith(_QUERY_PREFIX) or name == _QUERY_PREFIX or not name.isprintable():
            raise ApplicationError("A query is get_ and a variable's name, such as get_history.")
        return wire.VariableRef(workflow.info().workflow_id, name.removeprefix(_QUERY_PREFIX))

    async def _execute(self, continue_state: wire.ContinueState) -> tuple[LogEvent, RunCoordinator]:
        opened = await self._open(continue_state)
        registry = workflow.extern_functions().get(_REGISTRY, lambda: default_registry)()
        self._coordinator = RunCoordinator(
            opened, continue_state, registry, self._heartbeat_timeout, self._note_reply
        )
        for delivery in self._buffered:
            self._coordinator.receive(delivery)
        self._buffered.clear()
        ending = await self._coordinator.run_to_end()
        # An open update would not survive continue-as-new, so stay in this history while it allows.
        while (
            ending.type == events.SnapshotTaken.type
            and self._updates
            and not workflow.info().is_continue_as_new_suggested()
        ):
            ending = await self._coordinator.run_to_end()
        self._closing = True
        return ending, self._coordinator

    async def _open(self, continue_state: wire.ContinueState) -> wire.LogSlice:
        args = continue_state, workflow.info().continued_run_id
        opened = None
        if continue_state.version >= wire.WITH_LOCAL_ACTIVITIES:
            with suppress(FailureError):
                opened = await workflow.execute_local_activity(
                    wire.OPEN, args=args, **wire.LOCAL_ACTIVITY
                )
        opened = opened or await workflow.execute_activity(wire.OPEN, args=args, **self._options)
        return cast(wire.LogSlice, opened)

    async def _opened(self) -> RunCoordinator:
        while self._coordinator is None:
            await wait_until(lambda: self._coordinator is not None)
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
            message = wire.SendRequest(
                (await self._opened()).run, kind, name, payload, str(workflow.uuid4())
            )
            try:
                return int(await workflow.execute_activity(wire.SEND, message, **self._options))
            except ActivityError as error:
                raise ApplicationError(getattr(error.cause, "message", str(error))) from None

    def _note_reply(self, event: LogEvent) -> None:
        if self._updates and (reply := event.read_if(events.UpdateReplied)):
            self._replies[reply.update_id] = reply.result


def _first(args: Sequence[RawValue], default: Any) -> Any:
    return wire.from_payload(args[0].payload) if args else default


def _fits(value: Json) -> bool:
    return len(wire.to_payload(value).data) <= MAX_PAYLOAD_BYTES


def _result(final: LogEvent) -> JsonObject:
    if final.type == events.WorkflowFailed.type:
        error = final.read(events.WorkflowFailed).error
        raise ApplicationError(error["message"][:1000], type=error["type"], non_retryable=True)
    if final.type == events.WorkflowCancelled.type and workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError
    shown = final.payload if len(final.data) <= INLINE_BYTES else {}
    return {"status": status_after(final).value, **shown}
