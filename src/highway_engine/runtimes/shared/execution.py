"""A workflow's code, driven by the events of its log.

Nothing here does I/O or reads a clock. The code opens operations (steps and waits), and the
runtime applies their outcomes one at a time. Replay applies the same outcomes in the same order.
"""

import asyncio
import contextvars
import logging
import sys
import zlib
from collections import Counter
from collections.abc import Container, Coroutine
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Any, TypeAlias

from msgspec.structs import replace

from highway_engine.core import events
from highway_engine.core.context import Context
from highway_engine.core.driver import WITHOUT_WAITING, ChildCall, Wait
from highway_engine.core.errors import (
    EngineError,
    InvalidInput,
    OutcomeUnknown,
    conceal_secrets,
    describe,
    ungrouped,
)
from highway_engine.core.events import LogEvent
from highway_engine.core.registry import Registry
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import StepCall
from highway_engine.core.values import Json
from highway_engine.core.workflows import Program, current_context, running_workflow
from highway_engine.event_catalog import ENGINE_EVENTS
from highway_engine.runtimes.shared.children import run_child
from highway_engine.runtimes.shared.code_errors import BUG_TYPES, code_error, is_unhandled_bug
from highway_engine.runtimes.shared.failures import error_for_caller, unknown_after_cancel
from highway_engine.runtimes.shared.inputs import InputCheck
from highway_engine.runtimes.shared.loop import WorkflowLoop
from highway_engine.runtimes.shared.replay_logs import silence_replays
from highway_engine.runtimes.shared.watchdog import Interrupt

logger = logging.getLogger(__name__)

Operation: TypeAlias = StepCall | Wait

_LONGEST_SLEEP_SECONDS = 100 * 365 * 86400  # `anyio.sleep_forever` asks for infinity

_BLOCKED = (
    "The workflow is blocked on something other than `ctx`, such as a thread or a lock. "
    "Move that work into a step."
)


class _Abandoned(BaseException):
    """Unwinds the code of an abandoned execution. `except Exception` does not catch it."""


class _CancelledOperations:
    """The operations that were open when the run was cancelled.

    Their callers resume together, and each learns of any unknown outcome among them, because
    `gather` passes on only the first exception.
    """

    def __init__(self, operation_ids: set[str]) -> None:
        self.remaining = operation_ids
        self._unknown: OutcomeUnknown | None = None
        self._ended = asyncio.Event()

    async def join(
        self, operation_id: str, unknown: OutcomeUnknown | None
    ) -> OutcomeUnknown | None:
        self._unknown = self._unknown or unknown
        self.remaining.remove(operation_id)
        if not self.remaining:
            self._ended.set()
        await self._ended.wait()
        return unknown or self._unknown


class Execution:
    """Implements `core.driver.Driver` and `loop.DurableClock`."""

    def __init__(
        self,
        program: Program,
        run: RunInfo,
        started: LogEvent,
        snapshot: events.SnapshotTaken,
        now: datetime,
        registry: Registry,
    ) -> None:
        self.run = run
        self._registry = registry
        self.open: dict[str, tuple[Operation, asyncio.Future[Any]]] = {}
        self.changes: list[Operation | LogEvent] = []
        """Operations opened, stopped or closed, and events to log. The runtime clears this list."""
        self.stopping: set[str] = set()
        """The open steps whose callers were cancelled, and wait for them to end."""
        self.ending: LogEvent | events.SnapshotTaken | None = None
        self.fault: EngineError | None = None
        """Why the run must be parked. What the code did since the last outcome is discarded."""
        self.inputs = InputCheck()
        self.known_patches: Container[str] | None = None
        """Set during replay: the patches that the log holds."""
        self.has_children = False
        self.runs_steps_itself = True
        silence_replays()
        self._code = program, started, snapshot
        self._now = now
        self._cause = 0
        self._patches: dict[str, bool] = {}
        self._exemptions: Counter[str] = Counter()
        self._cancel_reason: str | None = None
        self._cancelled: _CancelledOperations | None = None
        self._ending: LogEvent | events.SnapshotTaken | None = None
        self._abandoned = False
        workflow = run.definition_id or run.workflow_name
        self._loop = WorkflowLoop(workflow, self, self._park_if_bug)  # type: ignore[abstract]
        self._main = self._loop.create_task(
            self._call(program, started, snapshot), context=contextvars.Context()
        )

    @property
    def is_winding_down(self) -> bool:
        """Whether the run was cancelled, and some of the steps that this stopped have not ended.

        No clean-up step may start until they have. Their callers wait for them anyway, but the
        cancellation may reach another task first.
        """
        return self._cancel_reason is not None and bool(self.stopping)

    @property
    def is_replaying(self) -> bool:
        return self.known_patches is not None

    def as_run(self, run_id: str, now: datetime) -> "Execution":
        """A new execution of the same code, as the run that this one was forked from."""
        program, started, snapshot = self._code
        original = Execution(
            program, replace(self.run, id=run_id), started, deepcopy(snapshot), now, self._registry
        )
        original.inputs = self.inputs
        return original

    def start(self) -> None:
        self._run_until_blocked()

    def apply(self, outcome: LogEvent, message: LogEvent | None = None) -> None:
        self._now = max(self._now, outcome.at)
        if message and message.type in events.SENT_TYPES:
            self._cause = zlib.crc32(message.data)
        if outcome.type == events.CancelDelivered.type:
            self._cancel_reason = outcome.read(events.CancelDelivered).reason
            self._main.cancel()
            reached = {id: each for id, (each, future) in self.open.items() if future.cancelled()}
            if any(map(_may_have_effects, reached.values())) and self._rule_applies("stop-steps"):
                self._cancelled = _CancelledOperations(set(reached))
        else:
            operation, future = self.open.pop(outcome.name or "")
            if operation.id in self.stopping:
                self.stopping.remove(operation.id)
                future.set_result(outcome)
            elif outcome.type == events.StepCompleted.type:
                future.set_result(outcome.read(events.StepCompleted).output)
            elif outcome.type == events.AttemptFailed.type:
                assert isinstance(operation, StepCall)
                future.set_exception(
                    error_for_caller(operation, outcome.read(events.AttemptFailed).error)
                )
            else:
                future.set_result(message and events.Message.from_event(message))
        self._run_until_blocked()

    def abandon(self) -> None:
        self._abandoned = True
        self._loop.is_replaying |= self._ending is None  # the run goes on, and is not unwinding
        self._loop.abandon()

    def now(self) -> datetime:
        return self._now

    def timestamp(self) -> float:
        return self._now.timestamp()

    async def sleep(self, seconds: float) -> None:
        await current_context().sleep(min(seconds, _LONGEST_SLEEP_SECONDS))

    def step(self, call: StepCall) -> Coroutine[Any, Any, Json]:
        call.context = contextvars.copy_context()
        if not call.repeatable:
            call.cause = self._cause
        return self._outcome_of(call)

    def wait(self, wait: Wait) -> Coroutine[Any, Any, events.Message | None]:
        return self._outcome_of(wait)

    async def child(self, call: ChildCall) -> Json:
        self.has_children = True
        return await run_child(self, self.run, call)

    async def restart(self, snapshot: events.SnapshotTaken) -> None:
        self._end(snapshot)
        await self._loop.create_future()

    def record(self, event: LogEvent) -> None:
        if self._ending is None:
            self.changes.append(event)

    def patched(self, name: str) -> bool:
        if name not in self._patches:
            self._patches[name] = self.known_patches is None or name in self.known_patches
            if self._patches[name]:
                self.changes.append(LogEvent.new(events.PatchApplied(name)))
        return self._patches[name]

    def is_reserved(self, type: str) -> bool:
        """A run that emitted the type under 0.1.0 may still do so, or it could not replay."""
        if struct := ENGINE_EVENTS.get(type):
            return not struct.was_unreserved or self.patched(
                f"{events.ENGINE_PREFIX}reserve:{type}"
            )
        return False

    def _rule_applies(self, rule: str) -> bool:
        """Whether a rule that the engine added later applies. Logs of format 1 replay without it.

        Unlike a patch, it begins to apply as soon as the run is past that part of its log.
        """
        applies = self.patched(f"{events.ENGINE_PREFIX}{rule}:{self._exemptions[rule]}")
        self._exemptions[rule] += not applies
        return applies

    async def _outcome_of(self, operation: Operation) -> Any:
        if self._abandoned:
            raise _Abandoned
        if error := sys.exception():  # park before clean-up that a rollback could not undo
            self._park_if_bug(error)
        try:
            return await self._open(operation)
        except asyncio.CancelledError as cancelled:
            unknown = await self._stop(operation) if self._must_stop(operation, cancelled) else None
            if self._cancelled and operation.id in self._cancelled.remaining:
                self._close(operation)
                unknown = await self._cancelled.join(operation.id, unknown)
            if unknown:
                raise cancelled from unknown
            raise
        finally:
            self._close(operation)

    def _close(self, operation: Operation) -> None:
        if self.open.pop(operation.id, None):
            self.changes.append(operation)

    def _open(self, operation: Operation) -> asyncio.Future[Any]:
        future = self._loop.create_future()
        self.open[operation.id] = operation, future
        self.changes.append(operation)
        return future

    def _must_stop(self, operation: Operation, cancelled: asyncio.CancelledError) -> bool:
        """Whether the caller waits for the end of its step, so that clean-up comes after it."""
        if not _may_have_effects(operation):
            return False
        is_over = self._abandoned or (self._ending is not None and self._cancel_reason is None)
        if is_over or operation.id not in self.open or cancelled.args == (WITHOUT_WAITING,):
            return False
        return self._rule_applies("stop-steps")

    async def _stop(self, step: Operation) -> OutcomeUnknown | None:
        self.stopping.add(step.id)
        while step.id in self.stopping and not self._abandoned:
            with suppress(asyncio.CancelledError):
                return unknown_after_cancel(await self._open(step))
        return None

    def _park_if_bug(self, error: BaseException) -> None:
        if is_unhandled_bug(error) and not self._abandoned and self._rule_applies("park-mistakes"):
            self.fault = self.fault or code_error(error)

    async def _call(
        self, program: Program, started: LogEvent, snapshot: events.SnapshotTaken
    ) -> None:
        start = started.read(events.WorkflowStarted)
        try:
            ctx = Context(self, self.run, start.seed, snapshot, self._registry)
            running_workflow.set(ctx)
            if start.is_queued:  # or its wait to start would use up its first sleep or time-out
                await ctx.update_now()
            output = await program(ctx, start.inputs)
            self._end(LogEvent.new(events.WorkflowCompleted(output)))
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError):
                reason = self._cancel_reason or str(error)
                self._end(LogEvent.new(events.WorkflowCancelled(reason)))
            elif not self._abandoned:
                self._fail(error)
        finally:
            running_workflow.set(None)  # it leads back here, and would keep the run in memory

    def _run_until_blocked(self) -> None:
        self._loop.is_replaying = self.is_replaying
        if stall := self._loop.run_until_blocked():
            logger.warning("Run %s has blocked this worker. %s", self.run.id, stall)
            self.fault = stall
        if self._ending is None and not (self.open or self.fault):
            self._fail(InvalidInput(_BLOCKED))
        if not (self.fault or self.is_winding_down):
            self.ending = self._ending

    def _fail(self, error: BaseException) -> None:
        error = ungrouped(error)
        conceal_secrets(error, self.run.tenant_id)
        if error.__context__:  # an `except Exception` may have wrapped a bug
            self._park_if_bug(error.__context__)
        if isinstance(error, BUG_TYPES):
            self.fault = self.fault or code_error(error)
        elif not isinstance(error, EngineError | Interrupt):
            logger.warning("Run %s failed", self.run.id, exc_info=error)
        self._end(LogEvent.new(events.WorkflowFailed(describe(error))))

    def _end(self, ending: LogEvent | events.SnapshotTaken) -> None:
        if self._ending is None:
            self._ending = ending


def _may_have_effects(operation: Operation) -> bool:
    return isinstance(operation, StepCall) and operation.kind != "internal"
