"""A workflow's code, driven by the entries of its log.

Nothing here does I/O or reads a clock. The code opens operations; whoever holds the execution
decides their outcomes and applies them one at a time. Replay is applying the same ones again.
"""

import asyncio
import contextvars
import logging
from collections.abc import Container
from datetime import datetime
from typing import Any, TypeAlias

from highway_engine.core.context import Context
from highway_engine.core.driver import ChildCall, Snapshot, Wait
from highway_engine.core.errors import (
    EngineError,
    Interrupted,
    InvalidInput,
    OutcomeUnknown,
    StepFailed,
    describe,
)
from highway_engine.core.events import Entry, EventType, Message
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import StepCall
from highway_engine.core.values import Json
from highway_engine.core.workflows import Program
from highway_engine.runtimes.shared.children import run_child
from highway_engine.runtimes.shared.loop import WorkflowLoop

logger = logging.getLogger(__name__)

Operation: TypeAlias = StepCall | Wait


class _Abandoned(BaseException):
    """Unwinds code that is no longer the run's, through its own `except Exception`."""


class Execution:
    """Implements `core.driver.Driver`."""

    def __init__(
        self, program: Program, run: RunInfo, started: Entry, snapshot: Snapshot, now: datetime
    ) -> None:
        self.run = run
        self.open: dict[str, tuple[Operation, asyncio.Future[Any]]] = {}
        self.changes: list[Operation | Entry] = []
        """Operations that were opened or given up, and entries to log, since last cleared."""
        self.ending: Entry | Snapshot | None = None
        self.known_patches: Container[str] | None = None
        """Set during replay: the patches that the log holds."""
        self.has_children = False
        self._now = now
        self._patches: dict[str, bool] = {}
        self._cancel_reason = ""
        self._abandoned = False
        self._loop = WorkflowLoop()  # type: ignore[abstract]
        self._main = self._loop.create_task(
            self._call(program, started, snapshot), context=contextvars.Context()
        )

    def start(self) -> None:
        self._settle()

    def apply(self, outcome: Entry, message: Entry | None = None) -> None:
        self._now = max(self._now, outcome.at)
        if outcome.type == EventType.CANCEL_DELIVERED:
            self._cancel_reason = outcome.payload["reason"]
            self._main.cancel()
        else:
            operation, future = self.open.pop(outcome.name or "")
            if outcome.type == EventType.STEP_COMPLETED:
                future.set_result(outcome.payload["output"])
            elif outcome.type == EventType.STEP_FAILED:
                failure = outcome.payload["error"]
                repeatable = isinstance(operation, StepCall) and operation.repeatable
                unknown = failure["code"] == Interrupted.code and not repeatable
                future.set_exception(
                    (OutcomeUnknown if unknown else StepFailed)(failure, operation.id)
                )
            else:
                future.set_result(message and Message.from_entry(message))
        self._settle()

    def abandon(self) -> None:
        self._abandoned = True
        self._loop.abandon()

    def now(self) -> datetime:
        return self._now

    async def step(self, call: StepCall) -> Json:
        return await self._outcome_of(call)

    async def wait(self, wait: Wait) -> Message | None:
        message: Message | None = await self._outcome_of(wait)
        return message

    async def child(self, call: ChildCall) -> Json:
        self.has_children = True
        return await run_child(self, self.run, call)

    async def restart(self, snapshot: Snapshot) -> None:
        self._end(snapshot)
        await self._loop.create_future()

    def record(self, entry: Entry) -> None:
        if self.ending is None:
            self.changes.append(entry)

    def patched(self, name: str) -> bool:
        if name not in self._patches:
            self._patches[name] = self.known_patches is None or name in self.known_patches
            if self._patches[name]:
                self.record(Entry.of(EventType.PATCH_APPLIED, {"name": name}, name))
        return self._patches[name]

    async def _outcome_of(self, operation: Operation) -> Any:
        if self._abandoned:
            raise _Abandoned
        future = self._loop.create_future()
        self.open[operation.id] = operation, future
        self.changes.append(operation)
        try:
            return await future
        finally:
            if self.open.pop(operation.id, None):
                self.changes.append(operation)

    async def _call(self, program: Program, started: Entry, snapshot: Snapshot) -> None:
        start = started.payload
        try:
            output = await program(
                Context(self, self.run, start["seed"], snapshot), start["inputs"]
            )
            self._end(Entry.of(EventType.WORKFLOW_COMPLETED, {"output": output}))
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError):
                reason = self._cancel_reason or str(error)
                self._end(Entry.of(EventType.WORKFLOW_CANCELLED, {"reason": reason}))
            elif not self._abandoned:
                self._fail(error)

    def _settle(self) -> None:
        self._loop.settle()
        if self.ending is None and not self.open:
            self._fail(InvalidInput("The workflow waits for something that nothing can bring."))

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):  # a TaskGroup's first error is the cause
            error = error.exceptions[0]
        if not isinstance(error, EngineError):
            logger.warning("Run %s failed", self.run.id, exc_info=error)
        self._end(Entry.of(EventType.WORKFLOW_FAILED, {"error": describe(error)}))

    def _end(self, ending: Entry | Snapshot) -> None:
        if self.ending is None:
            self.ending = ending
