"""`parallel`, `multi_choice` and `join`, and the waiting that they share with the branch tools."""

import asyncio
from collections.abc import Iterable

from highway_engine.core.errors import EngineError
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site, Source, sources_of
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.compile.validation import read
from highway_engine.definitions.interpret.deadlines import from_now
from highway_engine.definitions.interpret.gather import gather_until
from highway_engine.definitions.interpret.scheduler import Frame, TaskFailed
from highway_engine.definitions.interpret.state import ForkState, FrameState, Outcome
from highway_engine.definitions.interpret.task import Skipped, Task
from highway_engine.definitions.interpret.tree import Action, Block, Reference, Relay, Route
from highway_engine.definitions.language.operations import is_true, weighed

HANDLE_SUFFIX = "_joined"
_BRANCH_FIELDS = ("name", "tasks", "version", "description", "tags", "start_task", "variables")


class _Fork(Action):
    def __init__(self, spec: model.Fork, listed: dict[str, list[str]], site: Site) -> None:
        self._timeout = spec.timeout
        self._variables: dict[str, JsonObject] = {}
        self.branches = {
            name: self._branch(name, spec.branch_workflows.get(name), listed.get(name, []), site)
            for name in sorted(spec.branch_workflows.keys() | listed.keys())
        }

    def _branch(self, name: str, data: JsonObject | None, listed: list[str], site: Site) -> Block:
        sources: dict[str, Source] = {}
        place = site.at(f"branch_workflows.{name}")
        if data is None:
            sources = {i: site.block.sources[i] for i in listed if i in site.block.listed_in}
        elif workflow := read(
            model.Workflow, {"name": "branch", **data}, place.field, site.unit.problems
        ):
            sources = sources_of(workflow, place)
            self._variables[name] = workflow.variables
            site.unit.written |= workflow.variables.keys()
            _refuse_run_settings(workflow, place)
        else:
            return {}
        for task_id in listed:
            if task_id not in sources:
                site.error(f"branches.{name}", f"The branch has no task named '{task_id}'.")
        return site.block.inner(site, sources, name)

    async def _start(self, task: Task, names: Iterable[str]) -> dict[str, Frame]:
        if not task.progress.notes:
            if self._timeout is not None:
                await task.ctx.update_now()
            task.progress.notes = True
            states = {name: FrameState() for name in names}
            for name, state in states.items():
                state.memory.variables.update(self._variables.get(name, {}))
            fork = ForkState(states, from_now(task.ctx, self._timeout))
            task.frame.fork(task.node, fork, task.scope)
        return task.frame.forks[task.id]

    def _relay_branches(self) -> None:
        self.relays = [Relay("own", name, ("results", name)) for name in self.branches]

    async def _finish(self, task: Task, branches: dict[str, Frame]) -> JsonObject:
        task.frame.state.forks[task.id].heed(branches)
        try:
            results = await task.resting(results_of(task, branches))
        except (EngineError, asyncio.CancelledError):
            for branch in branches.values():
                branch.cancel()
            raise
        return _handle(task, branches) | {"results": results}


class Parallel(_Fork):
    def __init__(self, spec: model.Parallel, site: Site) -> None:
        super().__init__(spec, spec.branches, site)
        self._waits = self.has_result = False
        if spec.retry_policy or spec.timeout_policy or spec.timeout_seconds:
            site.warn("", "Its policies cover only the forking. To limit branches, use `timeout`.")

        def settle_who_waits() -> None:
            # In the older form, the parent holds the branches' tasks and the fork waits for them.
            if not spec.branch_workflows or site.task_id in site.block.entered:
                self._waits = self.has_result = True
                self._relay_branches()
            names = [site.task_id, spec.result_key, *(i for b in self.branches.values() for i in b)]
            if not self._waits and not any(name in site.unit.read for name in names):
                site.warn(
                    "",
                    "Nothing waits for these branches, so the next task starts at once. Add a "
                    "task that calls tools.workflow.wait_for_parallel_branches.",
                )

        site.unit.last_checks.append(settle_who_waits)

    async def run(self, task: Task) -> JsonObject:
        branches = await self._start(task, self.branches)
        return await self._finish(task, branches) if self._waits else _handle(task, branches)


class MultiChoice(_Fork):
    def __init__(self, spec: model.MultiChoice, site: Site) -> None:
        super().__init__(spec, {name: choice.tasks for name, choice in spec.branches.items()}, site)
        self._relay_branches()
        self._minimum = spec.minimum_branches
        self._conditions = {
            name: site.condition(f"branches.{name}.condition", spec.branches[name].condition)
            for name in sorted(spec.branches)
        }
        for name in sorted(spec.branch_workflows.keys() - spec.branches.keys()):
            site.error(f"branch_workflows.{name}", "This branch has no condition in `branches`.")

    async def run(self, task: Task) -> JsonObject:
        chosen = []
        if not task.progress.notes:
            chosen = [name for name, test in self._conditions.items() if is_true(task.value(test))]
            if len(chosen) < self._minimum:
                raise TaskError(
                    f"{len(chosen)} of its conditions hold, and it needs {self._minimum}.",
                    "too_few_branches",
                )
        return await self._finish(task, await self._start(task, chosen))


class Join(Action):
    def __init__(self, spec: model.Join, site: Site) -> None:
        self._mode = spec.join_mode or "all_success"
        self._is_default = spec.join_mode is None
        self._tasks = [site.watch("join_tasks", name) for name in dict.fromkeys(spec.join_tasks)]

        def relay_results() -> None:
            self.relays = [
                Relay("task", r.task_id, (r.task_id if len(r.routes) == 1 else None, "result"))
                for r in self._tasks
            ]

        site.unit.last_checks.append(relay_results)

    async def run(self, task: Task) -> JsonObject:
        waits = {
            _label(reference, route): outcome_at(task, reference, route)
            for reference in self._tasks
            for route in reference.routes
        }
        decisive = {
            "all_of": (),
            "any_of": ("completed", "failed"),
            "all_success": ("failed",),
            "one_success": ("completed",),
        }[self._mode]

        def is_enough(outcome: Outcome) -> bool:
            return outcome.status in decisive and self._can_fail(task)

        outcomes = await task.resting(gather_until(waits, is_enough))
        await task.pace.take_turn()
        statuses = {outcome.status for outcome in outcomes.values()}
        errors = [outcome.error for outcome in outcomes.values() if outcome.error]
        if (
            errors
            and not ("completed" in statuses and "completed" in decisive)
            and self._can_fail(task)
        ):
            raise TaskFailed(errors[0])
        if not errors and "completed" not in statuses:
            raise Skipped
        return {name: _report(outcome) for name, outcome in outcomes.items()}

    def _can_fail(self, task: Task) -> bool:
        """In a log from when the default was `all_of`, the join went on."""
        return task.run.applies("join-fails") if self._is_default else self._mode != "all_of"


async def results_of(task: Task, branches: dict[str, Frame]) -> JsonObject:
    """Wait for branches, and fail with the first that fails. Their variables become visible."""
    waits = {name: branch.ending() for name, branch in branches.items()}
    endings = await gather_until(waits, lambda ending: ending.status == "failed")
    await task.pace.take_turn()
    for name, ending in endings.items():
        task.scope.adopt(branches[name].state.memory)
        if ending.error:
            raise TaskFailed(ending.error)
    return {name: weighed(ending.result) for name, ending in endings.items()}


async def frame_at(task: Task, reference: Reference, route: Route) -> Frame | Outcome:
    """The frame that runs a watched task, or the outcome that kept its branch from starting."""
    frame = task.frame.level_of(reference)
    for fork_id, name in route:
        await frame.forked(fork_id)
        if name not in frame.forks.get(fork_id, {}):
            outcome = frame.state.outcomes.get(fork_id)
            return outcome if outcome and outcome.error else Outcome("skipped")
        frame.state.forks[fork_id].heed([name])
        frame = frame.forks[fork_id][name]
    return frame


async def outcome_at(task: Task, reference: Reference, route: Route) -> Outcome:
    frame = await frame_at(task, reference, route)
    if isinstance(frame, Outcome):
        return frame
    outcome = await frame.outcome(reference.task_id)
    if route:
        task.scope.adopt(frame.state.memory)
    return outcome


def _handle(task: Task, branches: dict[str, Frame]) -> JsonObject:
    return {"join_event_name": task.id + HANDLE_SUFFIX, "spawned_tasks": list(branches)}


def _label(reference: Reference, route: Route) -> str:
    branches = [name for _, name in route] if len(reference.routes) > 1 else []
    return ".".join([*branches, reference.task_id])


def _report(outcome: Outcome) -> Json:
    report = {"status": outcome.status, "result": weighed(outcome.result)}
    return report | {"error": outcome.error} if outcome.error else report


def _refuse_run_settings(workflow: model.Workflow, site: Site) -> None:
    plain = model.Workflow(name=workflow.name)
    for name in workflow.__struct_fields__:
        if name not in _BRANCH_FIELDS and getattr(workflow, name) != getattr(plain, name):
            site.error(name, "A branch cannot have this. Set it on the workflow or on a task.")
