"""All that the interpreter knows about a run, as plain data. A snapshot is a copy of it.

Snapshots are stored, so `rename` pins the stored names of fields.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

import msgspec

from highway_engine.core.errors import Failure
from highway_engine.core.values import Json, JsonObject


class _State(msgspec.Struct, omit_defaults=True):
    pass


class TaskOutcome(_State):
    """How a task or a branch ended. A task that a failure kept from running has failed too."""

    status: Literal["completed", "failed", "skipped", "cancelled"]
    result: Json = None
    error: Failure | None = None
    skipped_by: str | None = None
    """The condition or switch that chose another arm."""


class Listener(_State, rename={"inbox_name": "bell", "last_event_id": "seen"}):
    """One task's subscription to the emitted events of one name."""

    inbox_name: str
    """The name of the message that tells it of a new event."""
    last_event_id: int = 0


class Namespace(_State, rename={"merged": "adopted", "merged_results": "adopted_results"}):
    """What a workflow, a branch or a parallel pass has written."""

    variables: JsonObject = {}
    results: JsonObject = {}
    """By task id, for the tasks that a template names."""
    secrets: dict[str, str] = {}
    """Names that stand for a secret, with that secret's own name."""
    merged: dict[str, bool] = {}
    """The variables that came from a branch, which a later branch may replace."""
    merged_results: dict[str, bool] = {}
    listeners: dict[str, Listener] = {}


class TaskProgress(_State, rename={"preconditions_met": "admitted", "action_state": "notes"}):
    """How far a running task has come."""

    preconditions_met: bool = False
    claim: tuple[str, str] | None = None
    """Its idempotency key, and the token with which it holds that key."""
    failures: int = 0
    deadline: datetime | None = None
    """When its time-out policy ends this attempt."""
    until: datetime | None = None
    """When the action's own wait ends."""
    action_state: Json = None
    """Whatever else the action needs to resume."""
    body: "FrameState | None" = None
    """A loop's current pass."""


class ForkState(_State, rename={"is_awaited": "heeded", "unawaited": "unheeded"}):
    branches: "dict[str, FrameState]"
    deadline: datetime | None = None
    is_awaited: bool = False
    """Some task has waited for a branch or cancelled one."""
    unawaited: list[str] | None = None
    """The branches that no task has waited for or cancelled, once `is_awaited` is set."""

    def unawaited_branches(self) -> Iterable[str]:
        return self.unawaited or () if self.is_awaited else self.branches

    def mark_awaited(self, names: Iterable[str]) -> None:
        self.unawaited = sorted({*self.unawaited_branches()}.difference(names))
        self.is_awaited = True


class FrameState(_State, rename={"namespace": "memory", "branch_outcome": "ending"}):
    """One execution of a block."""

    outcomes: dict[str, TaskOutcome] = {}
    progress: dict[str, TaskProgress] = {}
    forks: dict[str, ForkState] = {}
    namespace: Namespace = msgspec.field(default_factory=Namespace)
    last: tuple[int, Json] = (-1, None)
    """The rank and the result of the last task that has one: the block's result so far."""
    branch_outcome: TaskOutcome | None = None


class InterpreterState(_State):
    started_at: datetime
    root: FrameState = msgspec.field(default_factory=FrameState)
    message_taken: bool = False
    """An agent has been given the input `message`, which like any message is read once."""
