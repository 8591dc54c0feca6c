"""The tree that a definition is compiled to. A loop or a fork holds blocks of its own."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from types import MappingProxyType
from typing import ClassVar, Literal

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.document import Rule
from highway_engine.definitions.interpret.task import Policies, TaskContext
from highway_engine.language.expressions import Keys, Path

Rejections = Iterable[tuple[Keys, JsonObject]]
"""The rejected approvals in a result, each with the keys that lead to it."""


class ReadBy(Enum):
    """Who can read the decision of an approval."""

    NOBODY = "nobody"
    CALLER = "caller"
    """It is in the run's output, and no task acts after it."""
    TASK = "task"


@dataclass(frozen=True)
class NestedResult:
    """Says that an action's result contains another result, under `keys`."""

    source: Literal["task", "own", "branch", "branches", "activity"]
    """Whose: a task's, one of the action's own blocks', that of one branch of some fork, those of
    all its branches by name, or an activity's."""
    name: str | None = None
    """Of the task or the branch, if it is known before the run."""
    keys: Keys = ()


class Action(ABC):
    """What one operator, or one tool, does. The attributes describe it to the scheduler."""

    calls_tools: ClassVar[bool] = False
    """Retries, time-outs and the circuit breaker then apply to each call, not to the whole."""
    runs_to_completion: ClassVar[bool] = False
    """It is not cancelled when another task fails the block, so that its outcome is known."""
    is_activity: ClassVar[bool] = False
    has_result: bool = True
    """False if it only controls the flow, so that its result is never its block's."""
    targets: tuple[str, ...] = ()
    """If it is a decision, the tasks that it chooses among. Its result's `next_task` names one."""
    branches: Mapping[str, Block] = MappingProxyType({})
    """The blocks that it forks."""
    body: Block | None = None
    """The block that it repeats."""
    nested_results: Sequence[NestedResult] = ()
    find_rejections: Callable[[Json], Rejections] | None = None
    """Set if its result may bring a rejected approval into the run."""

    @abstractmethod
    async def run(self, task: TaskContext) -> Json:
        """Do the work. After a snapshot it is called again, and resumes from `task.progress`."""

    def state_for_retry(self, task: TaskContext) -> Json:
        """The `action_state` that its next attempt begins with."""
        return None


@dataclass(eq=False)
class Node:
    """A task, and its edges in its block. `compile.graph` works those out."""

    id: str
    field: str
    action: Action
    policies: Policies
    rule: Rule
    reads: list[Path]
    """The paths in its templates and conditions."""
    tolerates_failure: bool
    """It may run although a task that it needs or watches has failed."""

    needs: list[str] = dataclasses.field(default_factory=list)
    """The dependencies that its trigger rule is about."""
    after: list[str] = dataclasses.field(default_factory=list)
    """Tasks that must end first, and may be skipped."""
    chosen_by: list[str] = dataclasses.field(default_factory=list)
    """It runs only if one of these decisions chooses it."""
    arms: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    """Pairs of a decision and a target. It runs only if each decision chooses that target."""
    watches: list[str] = dataclasses.field(default_factory=list)
    """Tasks that its action waits for by itself, as a join does."""
    fired_by: list[Node] = dataclasses.field(default_factory=list)
    """For a hook: the tasks that name it, or contain one that does. The last to run comes first."""
    dependents: list[Node] = dataclasses.field(default_factory=list)

    rank: int = 0
    """Its position in the block's topological order."""
    may_fail: bool = False
    """A later task may tolerate its failure, so the block must not stop at once."""
    handles_failure: bool = False
    """It is a failure hook or follows one, so it still runs after the block has failed."""
    target_mask: int = 0
    """If it is a decision, a bit for each of its targets."""
    arm_mask: int = 0
    """A bit for each target of a decision that it is, or comes after."""
    read_by: Callable[[Keys], ReadBy] = dataclasses.field(init=False, repr=False)
    """Who can read a decision under these keys of its result. Set if it has `find_rejections`."""

    @property
    def is_hook(self) -> bool:
        return bool(self.fired_by)

    @property
    def gates(self) -> list[str]:
        """The tasks that must end first, whatever its trigger rule."""
        return [*self.after, *self.chosen_by, *(decision for decision, _ in self.arms)]

    @property
    def predecessors(self) -> list[str]:
        return list(dict.fromkeys([*self.needs, *self.gates, *self.watches]))


Block = dict[str, Node]
"""The tasks of a workflow, a loop's body or a branch, each after those that it depends on."""
