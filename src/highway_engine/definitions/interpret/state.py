"""All that the interpreter knows about a run, as plain data. A snapshot is a copy of it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from highway_engine.core.errors import Failure
from highway_engine.core.values import Json, JsonObject

Status: TypeAlias = Literal["completed", "failed", "skipped", "cancelled"]


class _State(msgspec.Struct, omit_defaults=True):
    pass


class Outcome(_State):
    """How a task or a block ended. A task that a failure kept from running has failed too."""

    status: Status
    result: Json = None
    error: Failure | None = None
    skipped_by: str | None = None
    """The decision that took another arm."""


class Listener(_State):
    """One task's place among the emitted events of one name."""

    bell: str
    """The inbox name under which it hears that there is a new one."""
    seen: int = 0


class Memory(_State):
    """What a workflow, a branch or a parallel pass has written."""

    variables: JsonObject = {}
    results: JsonObject = {}
    """By task id, for the tasks that a template names."""
    secrets: dict[str, str] = {}
    """Names that stand for a secret, with that secret's own name."""
    adopted: dict[str, bool] = {}
    """The variables that came from a branch, which a later branch may replace."""
    adopted_results: dict[str, bool] = {}
    listeners: dict[str, Listener] = {}


class Progress(_State):
    """How far a task under way has come."""

    admitted: bool = False
    claim: tuple[str, str] | None = None
    """Its idempotency key, and the token with which it holds that."""
    failures: int = 0
    deadline: datetime | None = None
    """When its time-out policy ends this attempt."""
    until: datetime | None = None
    """When its own wait ends."""
    notes: Json = None
    body: "FrameState | None" = None


class ForkState(_State):
    branches: "dict[str, FrameState]"
    deadline: datetime | None = None
    heeded: bool = False
    """Some task has waited for a branch or cancelled one."""
    unheeded: list[str] | None = None
    """The branches that no task has waited for or cancelled, once `heeded` is set."""

    def heed(self, names: Iterable[str]) -> None:
        left = self.unheeded or () if self.heeded else self.branches
        self.heeded, self.unheeded = True, sorted({*left}.difference(names))


class FrameState(_State):
    """One execution of a block."""

    outcomes: dict[str, Outcome] = {}
    progress: dict[str, Progress] = {}
    forks: dict[str, ForkState] = {}
    memory: Memory = msgspec.field(default_factory=Memory)
    last: tuple[int, Json] = (-1, None)
    """The rank and the result of the last task that has one."""
    ending: Outcome | None = None


class RunState(_State):
    started_at: datetime
    root: FrameState = msgspec.field(default_factory=FrameState)
    message_taken: bool = False
    """An agent has been given the input `message`, which like any message is read once."""
