"""`parallel`, `multi_choice` and `join`, and the waiting that they share with the branch tools."""

import asyncio
from collections.abc import Iterable
from itertools import chain

from highway_engine.core.errors import EngineError
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document
from highway_engine.definitions.compile.blocks import compile_inner_block, task_sources
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.compile.validation import read_struct
from highway_engine.definitions.errors import TaskFailed
from highway_engine.definitions.interpret.concurrency import from_now, gather_until
from highway_engine.definitions.interpret.execution import Skipped
from highway_engine.definitions.interpret.frame import Frame, Route, TaskRef
from highway_engine.definitions.interpret.state import ForkState, FrameState, TaskOutcome
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action, Block, NestedResult
from highway_engine.language.errors import TaskError
from highway_engine.language.operations import is_true, metered

HANDLE_SUFFIX = "_joined"
_BRANCH_FIELDS = ("name", "tasks", "version", "description", "tags", "start_task", "variables")
_ENDS_JOIN = {
    "all_of": (),
    "any_of": ("completed", "failed"),
    "all_success": ("failed",),
    "one_success": ("completed",),
}
"""By `join_mode`, the statuses of one task that end the wait for the others."""


class _ForkAction(Action):
    def __init__(
        self, spec: document.ForkOperator, listed: dict[str, list[str]], context: CompileContext
    ) -> None:
        self._timeout = spec.timeout
        self._variables: dict[str, JsonObject] = {}
        self.branches = {
            name: self._branch(name, spec.branch_workflows.get(name), listed.get(name, []), context)
            for name in sorted(spec.branch_workflows.keys() | listed.keys())
        }

    def _branch(
        self, name: str, data: JsonObject | None, listed: list[str], context: CompileContext
    ) -> Block:
        inner = context.at(f"branch_workflows.{name}")
        if data is None:
            sources = {i: context.block.sources[i] for i in listed if i in context.block.copies}
        elif workflow := read_struct(document.Workflow, {"name": "branch", **data}, inner):
            sources = task_sources(workflow, inner)
            self._variables[name] = workflow.variables
            context.symbols.written |= workflow.variables.keys()
            _refuse_run_settings(workflow, inner)
        else:
            return {}
        for task_id in listed:
            if task_id not in sources:
                context.error(f"branches.{name}", f"The branch has no task named '{task_id}'.")
        return compile_inner_block(sources, context, name)

    async def _start(self, task: TaskContext, names: Iterable[str]) -> dict[str, Frame]:
        if not task.progress.action_state:  # or the scheduler has resumed them from a snapshot
            if self._timeout is not None:
                await task.ctx.update_now()
            task.progress.action_state = True
            states = {name: FrameState() for name in names}
            for name, state in states.items():
                state.namespace.variables.update(self._variables.get(name, {}))
            fork = ForkState(states, from_now(task.ctx, self._timeout))
            task.frame.fork(task.id, fork, task.scope)
        return task.frame.forks[task.id]

    def _declare_branch_results(self) -> None:
        self.nested_results = [NestedResult("own", n, ("results", n)) for n in self.branches]

    async def _wait(self, task: TaskContext, branches: dict[str, Frame]) -> JsonObject:
        task.frame.state.forks[task.id].mark_awaited(branches)
        try:
            results = await task.resumable(branch_results(task, branches))
        except (EngineError, asyncio.CancelledError):
            for branch in branches.values():
                branch.cancel_branch()
            raise
        return _handle(task, branches) | {"results": results}


class ParallelAction(_ForkAction):
    def __init__(self, spec: document.ParallelOperator, context: CompileContext) -> None:
        super().__init__(spec, spec.branches, context)
        self.has_result = False  # unless it waits for its branches
        if spec.retry_policy or spec.timeout_policy or spec.timeout_seconds:
            context.warn(
                "", "Its policies cover only the forking. To limit branches, use `timeout`."
            )

        def decide_whether_to_wait() -> None:
            # In Highway's older form, with the branches' tasks beside the fork, the fork waits.
            if not spec.branch_workflows or context.task_id in context.block.awaited_parents:
                self.has_result = True
                self._declare_branch_results()
            names = chain([context.task_id, spec.result_key], *self.branches.values())
            if not self.has_result and not any(name in context.symbols.read for name in names):
                context.warn(
                    "",
                    "Nothing waits for these branches, so the next task starts at once. Add a "
                    "task that calls tools.workflow.wait_for_parallel_branches.",
                )

        context.compilation.final_checks.append(decide_whether_to_wait)

    async def run(self, task: TaskContext) -> JsonObject:
        branches = await self._start(task, self.branches)
        return await self._wait(task, branches) if self.has_result else _handle(task, branches)


class MultiChoiceAction(_ForkAction):
    def __init__(self, spec: document.MultiChoiceOperator, context: CompileContext) -> None:
        listed = {name: choice.tasks for name, choice in spec.branches.items()}
        super().__init__(spec, listed, context)
        self._declare_branch_results()
        self._minimum = spec.minimum_branches
        self._conditions = {
            name: context.condition(f"branches.{name}.condition", spec.branches[name].condition)
            for name in sorted(spec.branches)
        }
        for name in sorted(spec.branch_workflows.keys() - spec.branches.keys()):
            context.error(f"branch_workflows.{name}", "This branch has no condition in `branches`.")

    async def run(self, task: TaskContext) -> JsonObject:
        chosen = []
        if not task.progress.action_state:
            chosen = [name for name, test in self._conditions.items() if is_true(task.value(test))]
            if len(chosen) < self._minimum:
                raise TaskError(
                    f"{len(chosen)} of its conditions hold, and it needs {self._minimum}.",
                    "too_few_branches",
                )
        return await self._wait(task, await self._start(task, chosen))


class JoinAction(Action):
    def __init__(self, spec: document.JoinOperator, context: CompileContext) -> None:
        self._mode = spec.join_mode or "all_success"
        self._is_default = spec.join_mode is None
        names = dict.fromkeys(spec.join_tasks)
        self._tasks = [context.refer("watch", "join_tasks", name) for name in names]

        def declare_results() -> None:
            # If several branches have a task of this id, its key has the branch's name too.
            keys = {r.task_id: r.task_id if len(r.routes) == 1 else None for r in self._tasks}
            self.nested_results = [NestedResult("task", i, (keys[i], "result")) for i in keys]

        context.compilation.final_checks.append(declare_results)

    async def run(self, task: TaskContext) -> JsonObject:
        waits = {
            _label(reference, route): _outcome_at(task, reference, route)
            for reference in self._tasks
            for route in reference.routes
        }
        decisive = _ENDS_JOIN[self._mode]

        def is_enough(outcome: TaskOutcome) -> bool:
            return outcome.status in decisive and self._can_fail(task)

        outcomes = await task.resumable(gather_until(waits, is_enough))
        await task.throttle.pause_if_due()
        statuses = {outcome.status for outcome in outcomes.values()}
        errors = [outcome.error for outcome in outcomes.values() if outcome.error]
        has_succeeded = "completed" in statuses and "completed" in decisive
        if errors and not has_succeeded and self._can_fail(task):
            raise TaskFailed(errors[0])
        if not errors and "completed" not in statuses:
            raise Skipped
        return {name: _report(outcome) for name, outcome in outcomes.items()}

    def _can_fail(self, task: TaskContext) -> bool:
        """In older logs the default mode was `all_of`, which never fails."""
        return task.run.applies("join-fails") if self._is_default else self._mode != "all_of"


async def branch_results(task: TaskContext, branches: dict[str, Frame]) -> JsonObject:
    """Wait for branches, and fail with the first that fails. Their variables become visible."""
    waits = {name: branch.outcome() for name, branch in branches.items()}
    outcomes = await gather_until(waits, lambda outcome: outcome.status == "failed")
    await task.throttle.pause_if_due()
    for name, outcome in outcomes.items():
        task.scope.merge(branches[name].state.namespace)
        if outcome.error:
            raise TaskFailed(outcome.error)
    return {name: metered(outcome.result) for name, outcome in outcomes.items()}


async def _outcome_at(task: TaskContext, reference: TaskRef, route: Route) -> TaskOutcome:
    frame = await task.frame.follow(reference.levels_up, route)
    if isinstance(frame, TaskOutcome):
        return frame
    outcome = await frame.outcome(reference.task_id)
    if route:
        task.scope.merge(frame.state.namespace)
    return outcome


def _handle(task: TaskContext, branches: dict[str, Frame]) -> JsonObject:
    return {"join_event_name": task.id + HANDLE_SUFFIX, "spawned_tasks": list(branches)}


def _label(reference: TaskRef, route: Route) -> str:
    branches = [name for _, name in route] if len(reference.routes) > 1 else []
    return ".".join([*branches, reference.task_id])


def _report(outcome: TaskOutcome) -> Json:
    report = {"status": outcome.status, "result": metered(outcome.result)}
    return report | {"error": outcome.error} if outcome.error else report


def _refuse_run_settings(workflow: document.Workflow, context: CompileContext) -> None:
    plain = document.Workflow(name=workflow.name)
    for name in workflow.__struct_fields__:
        if name not in _BRANCH_FIELDS and getattr(workflow, name) != getattr(plain, name):
            context.error(name, "A branch cannot have this. Set it on the workflow or on a task.")
