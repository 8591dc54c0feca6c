"""The few durable operations that a runtime supplies. `Context` builds the rest on them."""

from datetime import datetime
from typing import Protocol

import msgspec

from highway_engine.core.events import Entry, Message
from highway_engine.core.steps import StepCall
from highway_engine.core.values import Json, JsonObject


class Wait(msgspec.Struct):
    """A request for the oldest message with one of these names. With none, it is a timer."""

    id: str
    names: tuple[str, ...]
    deadline: datetime | None
    label: str | None = None
    """What the run shows as its `current_step` meanwhile."""


class ChildCall(msgspec.Struct):
    id: str
    workflow_name: str
    inputs: JsonObject
    is_python: bool
    """Named by its function. Otherwise the name is looked up as a client's would be."""


class Snapshot(msgspec.Struct):
    """All that a workflow carries from one stretch of its history into the next."""

    state: Json = None
    variables: JsonObject = {}
    operations: int = 0
    """How many steps and waits came before, so that ids stay unique."""


class Restart(BaseException):
    """Ends a workflow's function so that the runtime can call it again from a snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot


class Driver(Protocol):
    """Each awaitable gives the same outcome, in the same order, when the run is replayed."""

    def now(self) -> datetime: ...

    async def step(self, call: StepCall) -> Json:
        """The step's result, or StepFailed. Cancelling the caller cancels the step."""

    async def wait(self, wait: Wait) -> Message | None:
        """The message, or None at the deadline. A cancelled wait consumes nothing."""

    async def child(self, call: ChildCall) -> Json:
        """The child's result, or ChildFailed. Cancelling the caller cancels the child."""

    def record(self, entry: Entry) -> None:
        """Add an entry to the log, once, ahead of anything that the workflow does next."""

    def patched(self, name: str) -> bool: ...
