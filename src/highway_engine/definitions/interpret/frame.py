"""One execution of a block, as its tasks see it: the outcomes so far, and the branches."""

from __future__ import annotations

import asyncio
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from highway_engine.definitions.interpret.memory_budget import MemoryBudget
from highway_engine.definitions.interpret.run import DefinitionRun
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.state import ForkState, FrameState, TaskOutcome

RefKind = Literal["dependency", "watch", "on_success", "on_failure"]
"""A task watches another if its action waits for that one's outcome, as a join does."""
Route = tuple[tuple[str, str], ...]
"""A path into nested branches: a fork's id and a branch's name for each level."""


@dataclass
class TaskRef:
    """A task that another one names. The compiler looks in the same block, and then outward."""

    task_id: str
    kind: RefKind
    field: str = ""
    required: bool = True
    levels_up: int = 0
    """How many blocks further out it was found."""
    routes: list[Route] = dataclasses.field(default_factory=list)
    """From that block to each task of this id, since several branches may have one."""


@dataclass(eq=False)
class Frame(ABC):
    """`BlockScheduler` adds the part that needs the block's nodes: starting its tasks."""

    run: DefinitionRun
    task_ids: Collection[str]
    state: FrameState
    scope: Scope
    budget: MemoryBudget
    outer: Frame | None
    forks: dict[str, dict[str, Frame]] = dataclasses.field(default_factory=dict)
    """By the forking task's id and then by name, the branches that were started."""
    _branch_task: asyncio.Task[None] | None = None
    _waiters: dict[str, asyncio.Event] = dataclasses.field(default_factory=dict)
    """By the id of the task that they wait for."""

    @abstractmethod
    def fork(self, task_id: str, fork: ForkState, scope: Scope) -> None:
        """Start the branches of one of this block's tasks."""

    @abstractmethod
    async def fire_hook(self, hook_id: str, scope: Scope, extra: dict[str, str]) -> None:
        """Run one of this block's tasks as a hook, in the scope of the task that fires it."""

    def outward(self) -> list[Frame]:
        """This frame, and then those that enclose it."""
        return [self, *self.outer.outward()] if self.outer else [self]

    def cancel_branch(self) -> None:
        """Stop this branch. `outcome()` returns when it has cleaned up."""
        if self._branch_task and not self._branch_task.cancelling():
            self._branch_task.cancel()

    async def outcome(self, task_id: str = "") -> TaskOutcome:
        """Wait for a task to end. With no id, or if the branch ends first, give the branch's."""
        while not (outcome := self.state.outcomes.get(task_id) or self.state.branch_outcome):
            await self._wait_for_change(task_id)
        return outcome

    async def follow(self, levels_up: int, route: Route) -> Frame | TaskOutcome:
        """Wait for the branch at the end of a route to start, or give the reason why it did not."""
        frame = self.outward()[levels_up]
        for fork_id, name in route:
            outcomes = frame.state.outcomes
            while not (fork_id in frame.forks or fork_id in outcomes or frame.state.branch_outcome):
                await frame._wait_for_change(fork_id)
            if name not in frame.forks.get(fork_id, {}):
                outcome = outcomes.get(fork_id)
                return outcome if outcome and outcome.error else TaskOutcome("skipped")
            frame.state.forks[fork_id].mark_awaited([name])
            frame = frame.forks[fork_id][name]
        return frame

    async def _wait_for_change(self, task_id: str) -> None:
        await self._waiters.setdefault(task_id, asyncio.Event()).wait()

    def _notify(self, task_id: str) -> None:
        if waiter := self._waiters.pop(task_id, None):
            waiter.set()
