"""Runs one block: starts each task when it is ready, and decides how the block ends."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Coroutine
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from highway_engine.core.driver import current_task
from highway_engine.core.errors import EngineError, Failure, LimitExceeded, describe
from highway_engine.core.values import Json
from highway_engine.definitions.errors import TaskFailed
from highway_engine.definitions.interpret.concurrency import within
from highway_engine.definitions.interpret.execution import execute_task
from highway_engine.definitions.interpret.frame import Frame
from highway_engine.definitions.interpret.memory_budget import MemoryBudget
from highway_engine.definitions.interpret.readiness import Prerequisites, skip_reason
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.state import (
    ForkState,
    FrameState,
    TaskOutcome,
    TaskProgress,
)
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Block, Node
from highway_engine.definitions.limits import MAX_HOOK_DEPTH
from highway_engine.language.errors import TaskError
from highway_engine.language.meter import OPERATION


class BlockScheduler(Frame):
    def __init__(
        self,
        block: Block,
        state: FrameState,
        scope: Scope,
        budget: MemoryBudget,
        outer: Frame | None = None,
    ) -> None:
        super().__init__(scope.run, block, state, scope, budget, outer)
        self._block = block
        self._blocked = {
            node.id: Prerequisites(node) for node in block.values() if not node.is_hook
        }
        self._hooks = [node for node in block.values() if node.is_hook]
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._branches: dict[asyncio.Task[None], BlockScheduler] = {}
        self._changed = asyncio.Event()
        self._failure: Failure | None = None
        self._crash: BaseException | None = None
        """An exception that is no task's failure, such as a bug."""
        self._closing = False
        edges = sum(10 + len(node.dependents) for node in block.values())
        self.run.throttle.add_overhead(OPERATION * edges)

    async def run_block(self) -> Json:
        """Run the block and all that it forks, and give its result. Raises TaskFailed."""
        try:
            self._resume()
            while self._is_active():
                self._changed.clear()
                await self._changed.wait()
        except asyncio.CancelledError:
            await self._close()
            raise
        await self._close()
        if self._crash:
            raise self._crash
        if failure := self._failure or self._unhandled_failure():
            raise TaskFailed(failure)
        return self.state.last[1]

    def fork(self, task_id: str, fork: ForkState, scope: Scope) -> None:
        blocks = self._block[task_id].action.branches
        self.state.forks[task_id] = fork
        self.forks[task_id] = {}
        for name, state in fork.branches.items():
            inner = scope.nested(state.namespace, MemoryBudget(self.budget))
            branch = BlockScheduler(blocks[name], state, inner, inner.budget, self)
            self.forks[task_id][name] = branch
            if state.branch_outcome is None:
                branch._branch_task = self._spawn(branch._run_as_branch(task_id, fork.deadline))
                self._branches[branch._branch_task] = branch
                branch._branch_task.add_done_callback(self._on_branch_done)
        self._notify(task_id)

    async def fire_hook(self, hook_id: str, scope: Scope, extra: dict[str, str]) -> None:
        if len(scope.hook_stack) >= MAX_HOOK_DEPTH:
            raise LimitExceeded(f"Hooks fire one another at most {MAX_HOOK_DEPTH} deep.")
        for name, value in extra.items():  # for the tasks that follow the hook
            self.scope.set(name, value)
        node = self._block[hook_id]
        inner = replace(scope.with_names(**extra), hook_stack=(*scope.hook_stack, hook_id))
        outcome = await self._run_with_hooks(node, inner, TaskProgress())
        if node.is_hook and hook_id not in self.state.outcomes:
            self._end(node, outcome)
        elif outcome.status == "failed":
            self.state.outcomes[hook_id] = outcome

    async def _run_task(self, node: Node) -> None:
        progress = self.state.progress.setdefault(node.id, TaskProgress())
        outcome = await self._run_with_hooks(node, self.scope, progress)
        del self.state.progress[node.id]
        self._end(node, outcome)

    async def _run_with_hooks(
        self, node: Node, scope: Scope, progress: TaskProgress
    ) -> TaskOutcome:
        current_task.set(node.id)
        task, extra = TaskContext(node.id, node.policies, self, scope, progress), {}
        self.run.snapshot_blockers += 1
        try:
            try:
                outcome = await execute_task(node, task)
            except EngineError as error:
                failure = describe(error)
                extra = {"failed_task_id": node.id, "error_message": failure["message"]}
                if not isinstance(error, TaskFailed):
                    message = f"Task '{node.id}' failed: {failure['message']}"
                    failure = failure | {"message": message}
                outcome = TaskOutcome("failed", error=failure)
            hook = node.policies.hooks.get(outcome.status)
            if hook and hook.task_id not in scope.hook_stack:
                await self.outward()[hook.levels_up].fire_hook(hook.task_id, scope, extra)
            return outcome
        finally:
            self.run.snapshot_blockers -= 1

    async def _run_as_branch(self, fork_id: str, deadline: datetime | None) -> None:
        overdue = TaskError(f"A branch of '{fork_id}' did not end in time.", "timeout")
        try:
            result = await within(self.run.ctx, deadline, self.run_block(), overdue, fork_id)
            self.state.branch_outcome = TaskOutcome("completed", result)
        except EngineError as error:
            self.state.branch_outcome = TaskOutcome("failed", error=describe(error))

    def _on_branch_done(self, task: asyncio.Task[None]) -> None:
        branch = self._branches.pop(task)
        branch.state.branch_outcome = branch.state.branch_outcome or TaskOutcome("cancelled")
        for task_id in list(branch._waiters):
            branch._notify(task_id)

    def _resume(self) -> None:
        """Start what is ready, whether the state is new or comes from a snapshot."""
        for fork_id, fork in self.state.forks.items():
            self.fork(fork_id, fork, self.scope)
        for task_id in self.state.outcomes:
            self._blocked.pop(task_id, None)
        ready = [self._block[task_id] for task_id, each in self._blocked.items() if each.are_met]
        for node in ready:
            del self._blocked[node.id]
        for task_id, outcome in self.state.outcomes.items():
            ready += self._unblocked_by(self._block[task_id], outcome)
        self._start_or_skip(ready)

    def _end(self, node: Node, outcome: TaskOutcome) -> None:
        self._start_or_skip(self._record(node, outcome))

    def _start_or_skip(self, ready: list[Node]) -> None:
        queue = deque(ready)
        while queue and not self._closing:
            node = queue.popleft()
            if self._failure and not node.handles_failure:
                queue += self._record(node, TaskOutcome("failed", error=self._failure))
            elif outcome := skip_reason(node, self._block, self.state.outcomes):
                queue += self._record(node, outcome)
            else:
                self._tasks[node.id] = self._spawn(self._run_task(node))
                self._tasks[node.id].add_done_callback(partial(self._on_task_done, node))

    def _on_task_done(self, node: Node, _: asyncio.Task[None]) -> None:
        del self._tasks[node.id]
        if self._failure and node.id not in self.state.outcomes:  # the failure cancelled it
            self._end(node, TaskOutcome("failed", error=self._failure))

    def _record(self, node: Node, outcome: TaskOutcome) -> list[Node]:
        """Store a task's outcome, and give the tasks that it makes ready."""
        if outcome.status == "completed":
            if node.action.has_result and not node.is_hook and node.rank > self.state.last[0]:
                self.state.last = (node.rank, outcome.result)
            if not (node.action.targets or node.id in self.run.symbols.read):
                outcome = TaskOutcome("completed")
        self.state.outcomes[node.id] = outcome
        self._notify(node.id)
        if outcome.error and not node.may_fail and not self._failure:
            self._fail(outcome.error)
        return self._unblocked_by(node, outcome)

    def _unblocked_by(self, node: Node, outcome: TaskOutcome) -> list[Node]:
        ready = []
        for dependent in node.dependents:
            prerequisites = self._blocked.get(dependent.id)
            if prerequisites and prerequisites.meet(node.id, outcome):
                del self._blocked[dependent.id]
                ready.append(dependent)
        return ready

    def _fail(self, failure: Failure) -> None:
        """Cancel the branches and the tasks, except for tool calls and for failure handlers."""
        self._failure = failure
        self.run.snapshot_blockers += 1  # the state does not hold `_failure`; `_close` undoes this
        for task_id, task in self._tasks.items():
            node = self._block[task_id]
            keeps_going = node.handles_failure or node.action.runs_to_completion
            if not keeps_going and task is not asyncio.current_task():
                task.cancel()
        for branch in self._branches.values():
            branch.cancel_branch()

    def _is_active(self) -> bool:
        """Hooks that can no longer fire are skipped first, which may start their dependents."""
        ended = -1
        while ended < len(self.state.outcomes):  # one hook's end may decide another's
            ended = len(self.state.outcomes)
            self.run.throttle.add_overhead(OPERATION * len(self._hooks))
            for hook in self._hooks:
                if hook.id not in self.state.outcomes and not self._may_fire(hook):
                    self._end(hook, TaskOutcome("skipped"))
        return bool(self._tasks or self._branches) and not self._crash

    def _may_fire(self, hook: Node) -> bool:
        return any(
            source.id not in self.state.outcomes or (source.id in self.forks and self._branches)
            for source in hook.fired_by
        )

    async def _close(self) -> None:
        """Cancel whatever is still running, and wait for its clean-up."""
        self._closing = True
        self.run.snapshot_blockers += 1
        try:
            for task in (*self._tasks.values(), *self._branches):
                if not task.cancelling():
                    task.cancel()
            while self._tasks or self._branches:
                self._changed.clear()
                await self._changed.wait()
        finally:
            self.run.snapshot_blockers -= 2 if self._failure else 1

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._on_any_done)
        return task

    def _on_any_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._crash = self._crash or task.exception()
        if self._crash or self._hooks or len(self._tasks) <= 1:
            asyncio.get_running_loop().call_soon(self._changed.set)

    def _unhandled_failure(self) -> Failure | None:
        """A failed task after which nothing ran, or a failed branch that nothing waited for."""
        outcomes = self.state.outcomes
        for node in sorted(self._block.values(), key=lambda node: node.is_hook):
            error = outcomes[node.id].error if node.id in outcomes else None
            later = (outcomes[d.id] for d in node.dependents if d.id in outcomes)
            if error and all(outcome.status == "skipped" for outcome in later):
                return error
        for fork in self.state.forks.values():
            for name in fork.unawaited_branches():
                outcome = fork.branches[name].branch_outcome
                error = outcome.error if outcome else None
                if error and (not fork.is_awaited or self.run.applies("lost-branch")):
                    return error
        return None
