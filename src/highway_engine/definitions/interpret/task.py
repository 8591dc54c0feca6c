"""One execution of one task: its policies around its action."""

from __future__ import annotations

from collections.abc import Awaitable
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from highway_engine.core.errors import EngineError
from highway_engine.core.values import Json
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret import idempotency, rejections
from highway_engine.definitions.interpret.deadlines import from_now, within
from highway_engine.definitions.interpret.memory_budget import Holding
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.state import Outcome, Progress
from highway_engine.definitions.interpret.throttle import TASK
from highway_engine.definitions.interpret.tree import Action, Node
from highway_engine.definitions.language.expressions import Expression, Secret, Unresolved
from highway_engine.definitions.language.operations import ExpressionError, as_text, size_of
from highway_engine.definitions.language.templates import MASK

if TYPE_CHECKING:
    from highway_engine.definitions.interpret.scheduler import Frame

T = TypeVar("T")


class Skipped(Exception):
    """An action found that it has nothing to do."""


class Task:
    def __init__(self, frame: Frame, node: Node, scope: Scope, progress: Progress) -> None:
        self.frame = frame
        self.node = node
        self.scope = scope
        self.progress = progress
        self.id = node.id
        self.run = frame.run
        self.ctx = frame.run.ctx
        self.pace = frame.run.pace
        self.holding = Holding(frame.holding)

    def value(self, expression: Expression) -> Json:
        before = self.pace.meter.total
        value = expression.evaluate(self.scope)
        if isinstance(value, str | list | dict):  # making it took at least its size
            self.holding.keep(id(expression), self.pace.meter.total - before)
        return value

    def text(self, expression: Expression) -> str:
        return as_text(self.value(expression))

    def until(self, seconds: float | None) -> datetime | None:
        """The end of this task's wait, which a snapshot does not put off."""
        self.progress.until = self.progress.until or from_now(self.ctx, seconds)
        return self.progress.until

    async def resting(self, wait: Awaitable[T]) -> T:
        """Await something that the action would await again if it went on from its progress."""
        self.run.busy -= 1
        try:
            return await wait
        finally:
            self.run.busy += 1

    async def waiting(self, wait: Awaitable[T]) -> T:
        """Rest until a time comes or somebody acts."""
        self.run.waits_begun += 1
        return await self.resting(wait)

    async def end_pass(self) -> None:
        if await self.run.end_pass():
            await self.resting(self.run.snapshot())

    async def call(self, action: Action, **given: Json) -> Json:
        """Run a tool as a part of this task. It has no progress of its own, so it never rests."""
        self.run.busy += 1
        try:
            part = Task(self.frame, self.node, self.scope.having(**given), Progress())
            result = await part._act(action)
            await self.pace.take_turn()
            return result
        finally:
            self.run.busy -= 1

    def is_routed_on(self, key: str, *, under: str | None = None) -> bool:
        """True if a condition reads this key of the result, and so deals with a failure itself."""
        routed = self.run.definition.routed
        ways = {way for name in self.node.names for way in routed.get((name, key), ())}
        direct = [()] if under is None else [(under,), (None,)]
        if any(way in ways or ("output", *way) in ways for way in direct):
            return True
        # In older logs, a key of that name counted at any depth.
        return bool(ways) and not self.run.applies("routed-on-this-key")

    async def perform(self) -> Outcome:
        policies = self.node.policies
        self.run.tasks_begun += 1
        await self.pace.take_turn()
        if not self.progress.admitted:
            for guard in policies.preconditions:
                guard.enforce(self.scope)
            self.progress.admitted = True
        try:
            if policies.idempotency_key:
                result = await idempotency.once(self, policies.idempotency_key, self._attempts)
            else:
                result = await self._attempts()
        except Skipped:
            return Outcome("skipped")
        await self.pace.take_turn()  # a thousand tasks may come out of their waits together
        rejections.check(self, result)
        self._keep(result)
        for guard in policies.postconditions:
            guard.enforce(self.scope)
        return Outcome("completed", MASK if isinstance(result, Secret) else result)

    def _keep(self, result: Json) -> None:
        size = size_of(result)
        if self.node.action.has_result:
            self.frame.holding.keep(("last",), size)  # it may be the block's result
        if self.id in self.run.definition.read:
            self.scope.holding.keep(("result", self.id), size)
            self.scope.set_result(self.id, result)
        if self.node.result_key:
            self.scope.set(self.node.result_key, result)

    async def _act(self, action: Action) -> Json:
        await self.pace.take_turn()
        self.pace.note(TASK)
        with self.holding:
            return await action.run(self)

    async def _attempts(self) -> Json:
        action, policies, progress = self.node.action, self.node.policies, self.progress
        if action.calls_tools or not (policies.retry or policies.timeout):
            return await self._act(action)
        if policies.timeout:
            await self.ctx.update_now()
        while True:
            progress.deadline = progress.deadline or from_now(self.ctx, policies.timeout)
            late = TaskError(f"It took longer than {policies.timeout or 0:g} s.", "timeout")
            try:
                return await within(self.ctx, progress.deadline, self._act(action), late, self.id)
            except (Unresolved, ExpressionError):
                raise
            except EngineError:
                progress.failures += 1
                pause = policies.pause_after(progress.failures)
                if pause is None:
                    raise
            progress.notes = action.notes_for_retry(self)
            progress.deadline = progress.until = progress.body = None
            await self.ctx.sleep(pause, label=self.id)
