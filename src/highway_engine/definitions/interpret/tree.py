"""A compiled definition: blocks of nodes, where a loop or a fork holds blocks of its own."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, Literal

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.document import Rule
from highway_engine.definitions.language.expressions import Constant, Path

if TYPE_CHECKING:
    from highway_engine.definitions.compile.policies import Policies
    from highway_engine.definitions.interpret.task import Task

Route = tuple[tuple[str, str], ...]
"""The way into nested branches: a fork and one of its branches, for each level."""
Keys = tuple[str | None, ...]
"""The way into a value. None stands for any key or index."""


def keys_of(path: Path) -> Keys:
    """Its first name, and then its keys."""
    keys = (str(key.value) if isinstance(key, Constant) else None for key in path.keys)
    return str(path.start), *keys


@dataclass(frozen=True)
class Relay:
    """Another result that an action's own result holds."""

    source: Literal["task", "own", "branch", "branches", "activity"]
    """A task, a block of the action's own, a branch of a fork, all of those by name, or a call."""
    name: str | None = None
    """Of the task or the branch, if it is known before the run."""
    keys: Keys = ()


class Action(ABC):
    """What one operator, or one tool, does."""

    calls_tools: ClassVar[bool] = False
    """Retries, time-outs and the circuit breaker then apply to each call, not to the whole."""
    finishes: ClassVar[bool] = False
    """It is left to finish when another task fails the block, so that its outcome is known."""
    has_result: bool = True
    """False if it only steers, so that it cannot be the source of its block's result."""
    targets: tuple[str, ...] = ()
    """The tasks that it chooses among. It names the chosen one in `next_task` of its result."""
    branches: Mapping[str, Block] = MappingProxyType({})
    """The blocks that it starts beside the one that it is in."""
    body: Block | None = None
    """The block that it repeats."""
    is_activity: ClassVar[bool] = False
    relays: Sequence[Relay] = ()

    @abstractmethod
    async def run(self, task: Task) -> Json:
        """Do the work. After a snapshot it is called again, and goes on from `task.progress`."""

    def notes_for_retry(self, task: Task) -> Json:
        """What of `task.progress.notes` its next attempt begins with."""
        return None

    def rejections(self, result: Json) -> Iterable[tuple[Keys, JsonObject]]:
        """The rejected approvals that its result brings into the run, and where each lies."""
        return ()


@dataclass
class Reference:
    """A task that another one names. It is looked for in the same block, and then outward."""

    task_id: str
    field: str
    required: bool = True
    on_failure: bool = False
    levels_up: int = 0
    routes: list[Route] = dataclasses.field(default_factory=list)
    """From that level to each task of this id."""


@dataclass(eq=False)
class Node:
    id: str
    field: str
    action: Action
    policies: Policies
    result_key: str | None = None
    rule: Rule = "all_success"
    reads: list[Path] = dataclasses.field(default_factory=list)
    """The paths in its templates and conditions."""

    needs: list[str] = dataclasses.field(default_factory=list)
    """The dependencies that its trigger rule is about."""
    after: list[str] = dataclasses.field(default_factory=list)
    """Tasks that must end first, and may be skipped."""
    chosen_by: list[str] = dataclasses.field(default_factory=list)
    """It runs only if one of these decisions chooses it."""
    arms: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    """It runs only if each of these decisions chooses the target beside it."""
    watches: list[str] = dataclasses.field(default_factory=list)
    """Tasks that its action waits for by itself."""
    forgives: bool = False
    """It may go on although a task that it needs or watches has failed."""
    fired_by: list[Node] = dataclasses.field(default_factory=list)
    """For a hook: the tasks that name it, or hold one that does. The last to run comes first."""

    rank: int = 0
    dependents: list[Node] = dataclasses.field(default_factory=list)
    may_fail: bool = False
    """A later task may forgive its failure, so the block must not stop at once."""
    mends: bool = False
    """It is a failure hook or follows one, so it goes on after the block has failed."""
    upstream_targets: int = 0
    """A bit for each target of a decision that it is, or comes after."""
    own_targets: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        """What templates call its result."""
        return (self.id, self.result_key) if self.result_key else (self.id,)

    @property
    def is_hook(self) -> bool:
        return bool(self.fired_by)

    @property
    def gates(self) -> list[str]:
        return [*self.after, *self.chosen_by, *(decision for decision, _ in self.arms)]

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys([*self.needs, *self.gates, *self.watches]))


Block = dict[str, Node]
"""The tasks of a workflow, a loop's body or a branch, each after those that it depends on."""
