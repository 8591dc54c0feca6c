"""The few durable operations that `Context` is built on. Both runtimes share one implementation."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import datetime
from typing import Protocol

import msgspec

from highway_engine.core.events import (
    ApprovalResolved,
    LogEvent,
    Message,
    SnapshotTaken,
    WaitCancelled,
    WaitCompleted,
    WaitStarted,
    inbox_name,
)
from highway_engine.core.steps import StepCall
from highway_engine.core.values import Json, JsonObject

WITHOUT_WAITING = "The caller does not wait for its step to end."
"""Pass this to `Task.cancel` if no cleanup depends on the step having ended."""

_APPROVAL = inbox_name(ApprovalResolved.type, "")


def shielded() -> AbstractContextManager[object]:
    """For clean-up after a cancellation, which an anyio cancel scope would repeat at every wait."""
    import anyio

    return anyio.CancelScope(shield=True)


current_task: ContextVar[str | None] = ContextVar("current_task", default=None)
"""A definition's task, which the run shows as its `current_step` during its steps and waits."""


def title_of(call: StepCall) -> str:
    return (call.context and call.context.get(current_task)) or call.name


class Wait(msgspec.Struct):
    """A request for the oldest message with one of these names. With none, it is a timer."""

    id: str
    names: tuple[str, ...]
    deadline: datetime | None
    label: str | None = None
    """What the run shows as its `current_step` meanwhile."""
    task: str | None = msgspec.field(default_factory=current_task.get)
    also: tuple[str, ...] = ()
    """More names that it takes. Neither the log nor `current_step` shows them."""

    @property
    def title(self) -> str:
        return self.task or self.label or "|".join(self.names) or "sleep"

    @property
    def is_for_approval(self) -> bool:
        return any(name.startswith(_APPROVAL) for name in self.names)

    def started(self) -> LogEvent:
        return LogEvent.new(WaitStarted(self.id, self.names, self.deadline, self.label))

    def completed(self, message_seq: int | None) -> LogEvent:
        return LogEvent.new(WaitCompleted(self.id, message_seq))

    def cancelled(self) -> LogEvent:
        return LogEvent.new(WaitCancelled(self.id))


class ChildCall(msgspec.Struct):
    id: str
    workflow_name: str
    inputs: JsonObject
    is_python: bool
    """True if it was given as a function. Otherwise its name is resolved as on submission."""


class Driver(Protocol):
    """Each awaitable gives the same outcome, in the same order, when the run is replayed."""

    @property
    def is_replaying(self) -> bool: ...

    runs_steps_itself: bool

    def now(self) -> datetime: ...

    async def step(self, call: StepCall) -> Json:
        """The step's result, or StepFailed.

        Cancelling the caller interrupts the step, and takes effect once the step has ended.
        """

    async def wait(self, wait: Wait) -> Message | None:
        """The message, or None at the deadline. A cancelled wait consumes nothing."""

    async def child(self, call: ChildCall) -> Json:
        """The child's result, or ChildFailed. Cancelling the caller cancels the child."""

    async def restart(self, snapshot: SnapshotTaken) -> None:
        """Call the workflow again from the snapshot. It does not return."""

    def record(self, event: LogEvent) -> None:
        """Add an event to the log, once, ahead of anything that the workflow does next."""

    def patched(self, name: str) -> bool: ...

    def is_reserved(self, type: str) -> bool:
        """Whether only the engine may write events of this type."""
