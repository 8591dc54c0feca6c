"""Runs one block: starts each task when it is ready, and decides how the block ends."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from highway_engine.core.errors import EngineError, Failure, LimitExceeded, RecordedError, describe
from highway_engine.core.values import Json
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.deadlines import within
from highway_engine.definitions.interpret.memory_budget import Holding
from highway_engine.definitions.interpret.readiness import hindrance, starts_early
from highway_engine.definitions.interpret.scope import Scope
from highway_engine.definitions.interpret.state import ForkState, FrameState, Outcome, Progress
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Block, Node, Reference
from highway_engine.definitions.language.meter import OPERATION
from highway_engine.definitions.limits import MAX_HOOK_DEPTH


class TaskFailed(RecordedError):
    """A failure whose message already names its task."""


class Frame:
    def __init__(
        self,
        block: Block,
        state: FrameState,
        scope: Scope,
        holding: Holding,
        outer: Frame | None = None,
    ) -> None:
        self.run = scope.run
        self.block = block
        self.state = state
        self.scope = scope
        self.holding = holding
        self.outer = outer
        self.forks: dict[str, dict[str, Frame]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._branches: dict[asyncio.Task[None], Frame] = {}
        self._as_branch: asyncio.Task[None] | None = None
        self._unmet = {node.id: _Unmet(node) for node in block.values() if not node.is_hook}
        self._hooks = [node for node in block.values() if node.is_hook]
        self._watchers: dict[str | None, asyncio.Event] = {}
        self._changed = asyncio.Event()
        self._failure: Failure | None = None
        self._crash: BaseException | None = None
        self._closing = False
        self.run.pace.note(OPERATION * sum(10 + len(node.dependents) for node in block.values()))

    async def result(self) -> Json:
        """Run the block and all that it forks. Raises TaskFailed."""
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
        if failure := self._failure or self._unforgiven_failure():
            raise TaskFailed(failure)
        return self.state.last[1]

    def fork(self, node: Node, fork: ForkState, scope: Scope) -> dict[str, Frame]:
        self.state.forks[node.id] = fork
        self.forks[node.id] = {}
        for name, state in fork.branches.items():
            own = scope.private(state.memory, Holding(self.holding))
            branch = Frame(node.action.branches[name], state, own, own.holding, self)
            self.forks[node.id][name] = branch
            if state.ending is None:
                branch._as_branch = self._spawn(branch._run_as_branch(node, fork))
                self._branches[branch._as_branch] = branch
                branch._as_branch.add_done_callback(self._branch_ended)
        self._announce(node.id)
        return self.forks[node.id]

    def cancel(self) -> None:
        """Stop a branch. `ending()` says when it has cleaned up."""
        if self._as_branch and not self._as_branch.cancelling():
            self._as_branch.cancel()

    async def ending(self) -> Outcome:
        """How a branch ended."""
        while self.state.ending is None:
            await self._change_of(None)
        return self.state.ending

    async def outcome(self, task_id: str) -> Outcome:
        """A task that its branch did not get to has the branch's ending."""
        while not (outcome := self.state.outcomes.get(task_id) or self.state.ending):
            await self._change_of(task_id)
        return outcome

    async def forked(self, task_id: str) -> None:
        """Wait until a fork has started its branches, or has ended without."""
        while not (task_id in self.forks or task_id in self.state.outcomes or self.state.ending):
            await self._change_of(task_id)

    def level_of(self, reference: Reference, further: int = 0) -> Frame:
        frame = self
        for _ in range(reference.levels_up + further):
            assert frame.outer
            frame = frame.outer
        return frame

    async def _perform(self, node: Node) -> None:
        progress = self.state.progress.setdefault(node.id, Progress())
        self.run.busy += 1
        try:
            outcome = await self._with_hooks(Task(self, node, self.scope, progress))
        finally:
            self.run.busy -= 1
        del self.state.progress[node.id]
        self._end(node, outcome)

    async def _with_hooks(self, task: Task) -> Outcome:
        node, given = task.node, {}
        try:
            outcome = await task.perform()
        except EngineError as error:
            failure = describe(error)
            given = {"failed_task_id": node.id, "error_message": failure["message"]}
            if not isinstance(error, TaskFailed):
                failure = Failure(**failure)
                failure["message"] = f"Task '{node.id}' failed: {failure['message']}"
            outcome = Outcome("failed", error=failure)
        hook = node.policies.hooks.get(outcome.status)
        if hook and hook.task_id not in task.scope.firing:
            await self.level_of(hook, node.policies.hook_levels)._fire(
                hook.task_id, task.scope, given
            )
        return outcome

    async def _fire(self, hook_id: str, scope: Scope, given: dict[str, str]) -> None:
        if len(scope.firing) >= MAX_HOOK_DEPTH:
            raise LimitExceeded(f"Hooks fire one another at most {MAX_HOOK_DEPTH} deep.")
        for name, value in given.items():  # for the tasks that follow the hook
            self.scope.set(name, value)
        node = self.block[hook_id]
        inside = replace(scope.having(**given), firing=(*scope.firing, hook_id))
        self.run.busy += 1
        try:
            outcome = await self._with_hooks(Task(self, node, inside, Progress()))
        finally:
            self.run.busy -= 1
        if node.is_hook and hook_id not in self.state.outcomes:
            self._end(node, outcome)
        elif outcome.status == "failed":
            self.state.outcomes[hook_id] = outcome

    async def _run_as_branch(self, node: Node, fork: ForkState) -> None:
        late = TaskError(f"A branch of '{node.id}' did not end in time.", "timeout")
        try:
            result = await within(self.run.ctx, fork.deadline, self.result(), late, node.id)
            self.state.ending = Outcome("completed", result)
        except EngineError as error:
            self.state.ending = Outcome("failed", error=describe(error))

    def _branch_ended(self, task: asyncio.Task[None]) -> None:
        branch = self._branches.pop(task)
        branch.state.ending = branch.state.ending or Outcome("cancelled")
        for subject in list(branch._watchers):
            branch._announce(subject)

    async def _change_of(self, subject: str | None) -> None:
        await self._watchers.setdefault(subject, asyncio.Event()).wait()

    def _announce(self, subject: str | None) -> None:
        if watcher := self._watchers.pop(subject, None):
            watcher.set()

    def _resume(self) -> None:
        """Start what is ready, be it in a new frame or in one from a snapshot."""
        for fork_id, fork in self.state.forks.items():
            self.fork(self.block[fork_id], fork, self.scope)
        for task_id in self.state.outcomes:
            self._unmet.pop(task_id, None)
        ready = [self.block[task_id] for task_id, unmet in self._unmet.items() if unmet.is_met]
        for node in ready:
            del self._unmet[node.id]
        for task_id, outcome in self.state.outcomes.items():
            ready += self._released_by(self.block[task_id], outcome)
        self._advance(ready)

    def _end(self, node: Node, outcome: Outcome) -> None:
        self._advance(self._record(node, outcome))

    def _advance(self, ready: list[Node]) -> None:
        queue = deque(ready)
        while queue and not self._closing:
            node = queue.popleft()
            if self._failure and not node.mends:
                queue += self._record(node, Outcome("failed", error=self._failure))
            elif outcome := hindrance(node, self.block, self.state.outcomes):
                queue += self._record(node, outcome)
            else:
                self._start(node)

    def _start(self, node: Node) -> None:
        self._tasks[node.id] = self._spawn(self._perform(node))
        self._tasks[node.id].add_done_callback(lambda _: self._forget(node))

    def _forget(self, node: Node) -> None:
        del self._tasks[node.id]
        if self._failure and node.id not in self.state.outcomes:  # the failure cancelled it
            self._end(node, Outcome("failed", error=self._failure))

    def _record(self, node: Node, outcome: Outcome) -> list[Node]:
        if outcome.status == "completed":
            if node.action.has_result and not node.is_hook and node.rank > self.state.last[0]:
                self.state.last = (node.rank, outcome.result)
            if not (node.action.targets or node.id in self.run.definition.read):
                outcome = Outcome("completed")
        self.state.outcomes[node.id] = outcome
        self._announce(node.id)
        if outcome.error and not node.may_fail and not self._failure:
            self._fail(outcome.error)
        return self._released_by(node, outcome)

    def _released_by(self, node: Node, outcome: Outcome) -> list[Node]:
        released = []
        for dependent in node.dependents:
            unmet = self._unmet.get(dependent.id)
            if unmet and unmet.meet(node.id, starts_early(dependent, outcome)):
                del self._unmet[dependent.id]
                released.append(dependent)
        return released

    def _fail(self, failure: Failure) -> None:
        """Give up what only waits. A tool call under way may finish, and so may a hook's tasks."""
        self._failure = failure
        self.run.busy += 1
        for task_id, task in self._tasks.items():
            node = self.block[task_id]
            keeps_going = node.mends or node.action.finishes
            if not keeps_going and task is not asyncio.current_task():
                task.cancel()
        for branch in self._branches.values():
            branch.cancel()

    def _is_active(self) -> bool:
        settled = -1
        while settled < len(self.state.outcomes):  # one hook's end may decide another's
            settled = len(self.state.outcomes)
            self.run.pace.note(OPERATION * len(self._hooks))
            for hook in self._hooks:
                if hook.id not in self.state.outcomes and not self._may_fire(hook):
                    self._end(hook, Outcome("skipped"))
        return bool(self._tasks or self._branches) and not self._crash

    def _may_fire(self, hook: Node) -> bool:
        """Once it cannot, it counts as skipped, which settles the tasks that depend on it."""
        return any(
            source.id not in self.state.outcomes or (source.id in self.forks and self._branches)
            for source in hook.fired_by
        )

    async def _close(self) -> None:
        self._closing = True
        self.run.busy += 1
        try:
            for task in (*self._tasks.values(), *self._branches):
                if not task.cancelling():
                    task.cancel()
            while self._tasks or self._branches:
                self._changed.clear()
                await self._changed.wait()
        finally:
            self.run.busy -= 2 if self._failure else 1

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._task_done)
        return task

    def _task_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._crash = self._crash or task.exception()
        if self._crash or self._hooks or len(self._tasks) <= 1:
            asyncio.get_running_loop().call_soon(self._changed.set)

    def _unforgiven_failure(self) -> Failure | None:
        outcomes = self.state.outcomes
        for node in sorted(self.block.values(), key=lambda node: node.is_hook):
            error = outcomes[node.id].error if node.id in outcomes else None
            later = (outcomes[d.id] for d in node.dependents if d.id in outcomes)
            if error and all(outcome.status == "skipped" for outcome in later):
                return error
        for fork in self.state.forks.values():
            for name in fork.unheeded or () if fork.heeded else fork.branches:
                ending = fork.branches[name].ending
                if ending and ending.error and (not fork.heeded or self.run.applies("lost-branch")):
                    return ending.error
        return None


class _Unmet:
    """The tasks that one task is still waiting for."""

    def __init__(self, node: Node) -> None:
        self._needs = set(node.needs)
        self._gates = set(node.gates)

    @property
    def is_met(self) -> bool:
        return not (self._needs or self._gates)

    def meet(self, task_id: str, is_enough: bool) -> bool:
        if is_enough and task_id in self._needs:
            self._needs.clear()
        self._needs.discard(task_id)
        self._gates.discard(task_id)
        return self.is_met
