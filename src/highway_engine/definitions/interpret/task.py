"""What an action is given to do its work."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from highway_engine.core.breakers import BreakerRules
from highway_engine.core.steps import Retry
from highway_engine.core.values import Json
from highway_engine.definitions.interpret.concurrency import from_now, within
from highway_engine.definitions.interpret.frame import Frame, TaskRef
from highway_engine.definitions.interpret.guards import CompiledGuard
from highway_engine.definitions.interpret.memory_budget import MemoryBudget
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.state import TaskProgress
from highway_engine.language.expressions import Expression
from highway_engine.language.operations import as_text

T = TypeVar("T")


@dataclass
class Policies:
    """The compiled form of the fields that every operator has."""

    result_key: str | None
    result_names: tuple[str, ...]
    """What templates call the task's result: its id and its `result_key`."""
    retry: Retry | None = None
    timeout: float | None = None
    kill_on_timeout: bool = True
    breaker: BreakerRules | None = None
    idempotency_key: Expression | None = None
    preconditions: list[CompiledGuard] = field(default_factory=list)
    postconditions: list[CompiledGuard] = field(default_factory=list)
    hooks: dict[str, TaskRef] = field(default_factory=dict)
    """By the status that fires them."""


class TaskContext:
    """One execution of one task."""

    def __init__(
        self, task_id: str, policies: Policies, frame: Frame, scope: Scope, progress: TaskProgress
    ) -> None:
        self.id = task_id
        self.policies = policies
        self.frame = frame
        self.scope = scope
        self.progress = progress
        self.run = frame.run
        self.ctx = frame.run.ctx
        self.throttle = frame.run.throttle
        self.budget = MemoryBudget(frame.budget)

    def value(self, expression: Expression) -> Json:
        before = self.throttle.meter.total
        value = expression.evaluate(self.scope)
        if isinstance(value, str | list | dict):  # the work of making it is at least its size
            self.budget.set(id(expression), self.throttle.meter.total - before)
        return value

    def text(self, expression: Expression) -> str:
        return as_text(self.value(expression))

    def wait_deadline(self, seconds: float | None) -> datetime | None:
        """When this task's wait ends. The first call fixes it, so a snapshot does not delay it."""
        self.progress.until = self.progress.until or from_now(self.ctx, seconds)
        return self.progress.until

    def within(self, seconds: float | None, work: Awaitable[T], overdue: Exception) -> Awaitable[T]:
        return within(self.ctx, self.wait_deadline(seconds), work, overdue, self.id)

    async def resumable(self, wait: Awaitable[T]) -> T:
        """Allow snapshots during a wait that the action can resume from its `progress`."""
        self.run.snapshot_blockers -= 1
        try:
            return await wait
        finally:
            self.run.snapshot_blockers += 1

    async def external_wait(self, wait: Awaitable[T]) -> T:
        """A resumable wait for a timer or a message, which shows that a loop is not spinning."""
        self.run.waits_begun += 1
        return await self.resumable(wait)

    def is_result_tested(self, key: str, *, under: str | None = None) -> bool:
        """True if a condition reads this key of the result, and so handles a failure itself."""
        tested = self.run.symbols.tested
        paths = {
            path for name in self.policies.result_names for path in tested.get((name, key), ())
        }
        direct = [()] if under is None else [(under,), (None,)]
        if any(path in paths or ("output", *path) in paths for path in direct):
            return True
        # In older logs, a key of that name counted at any depth.
        return bool(paths) and not self.run.applies("routed-on-this-key")
