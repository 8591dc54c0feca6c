"""Tools for branches, other workflows and schedules."""

from datetime import UTC, datetime
from typing import Literal

from highway_engine.core.cron import next_time
from highway_engine.core.errors import InvalidInput
from highway_engine.core.hints import did_you_mean
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.builtins.function_tool import interpreted
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.document import Count, Name, Object, Seconds, Shape
from highway_engine.definitions.interpret.deadlines import within
from highway_engine.definitions.interpret.rejections import from_children
from highway_engine.definitions.interpret.scheduler import Frame
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Relay
from highway_engine.definitions.operators.children import run_children
from highway_engine.definitions.operators.forks import HANDLE_SUFFIX, results_of


@interpreted("tools.workflow.wait_for_parallel_branches", relay=lambda _: Relay("branches"))
async def wait_for_branches(
    task: Task, fork_data: Object, timeout_seconds: Seconds = 300
) -> JsonObject:
    return await _wait(task, _branches(task, fork_data), timeout_seconds)


@interpreted(
    "tools.workflow.wait_for_branch", relay=lambda known: Relay("branch", known.get("branch_name"))
)
async def wait_for_branch(
    task: Task, fork_data: Object, branch_name: str, timeout_seconds: Seconds | None = None
) -> Json:
    branch = _branch(task, fork_data, branch_name)
    results = await _wait(task, {branch_name: branch}, timeout_seconds)
    if (await branch.ending()).status == "cancelled":
        raise TaskError(f"The branch '{branch_name}' was cancelled.", "cancelled")
    return results[branch_name]


@interpreted("tools.workflow.cancel_branch")
async def cancel_branch(task: Task, fork_data: Object, branch_name: str) -> JsonObject:
    branch = _branch(task, fork_data, branch_name)
    branch.cancel()
    ending = await branch.ending()
    task.scope.adopt(branch.state.memory)
    return {"branch": branch_name, "status": ending.status}


@interpreted("tools.workflow.execute", rejections=from_children)
async def execute(
    task: Task,
    workflow_name: str | None = None,
    inputs: Object | None = None,
    definition_id: str | None = None,
    workflow_id: str | None = None,
    timeout_seconds: Seconds | None = None,
) -> Json:
    workflow = _one_of(definition_id, workflow_id, workflow_name)
    calls = {workflow: (workflow, inputs or {})}
    return (await run_children(task, calls, timeout_seconds, by_name=False))[workflow]


class TargetParams(Shape):
    inputs: Object | None = None
    workflow_name: str | None = None
    definition_id: str | None = None


def _check_cron(arguments: JsonObject, site: Site) -> None:
    if "cron_expression" in arguments:
        with site.checking("cron_expression"):
            next_time(arguments["cron_expression"], "UTC", datetime.now(UTC))
    if "target_queue" in arguments:
        site.warn("target_queue", "This has no effect, since all workers share one queue.")


@interpreted("tools.cron.durable_cron", check=_check_cron)
async def durable_cron(
    task: Task,
    job_name: Name,
    cron_expression: str,
    target_task_name: Literal["tools.workflow.execute"] = "tools.workflow.execute",
    definition_id: str | None = None,
    workflow_name: str | None = None,
    workflow_version: Count | None = None,
    target_params: TargetParams | None = None,
    target_queue: str | None = None,
) -> JsonObject:
    target = target_params or TargetParams()
    workflow = _one_of(definition_id, target.definition_id, workflow_name, target.workflow_name)
    by_name = not (definition_id or target.definition_id)  # an id is one version already
    version = workflow_version if by_name else None
    return await task.ctx.step(
        task.id,
        _schedule,
        job_name,
        cron_expression,
        workflow,
        target.inputs or {},
        version,
        kind="task",
    )


async def _schedule(
    job_name: str, cron: str, workflow: str, inputs: JsonObject, version: int | None
) -> JsonObject:
    return await current_step().services.put_schedule(job_name, cron, workflow, inputs, version)


async def _wait(task: Task, branches: dict[str, Frame], seconds: float | None) -> JsonObject:
    late = TaskError(f"The branches did not end within {seconds or 0:g} s.", "timeout")
    results = results_of(task, branches)
    return await task.resting(within(task.ctx, task.until(seconds), results, late, task.id))


def _branches(task: Task, handle: JsonObject, only: str | None = None) -> dict[str, Frame]:
    fork_id = str(handle.get("join_event_name")).removesuffix(HANDLE_SUFFIX)
    frame: Frame | None = task.frame
    while frame and fork_id not in frame.forks:
        frame = frame.outer
    if frame is None:
        raise TaskError("Its first argument must be the result of a parallel task in reach of it.")
    frame.state.forks[fork_id].heed(frame.forks[fork_id] if only is None else [only])
    return frame.forks[fork_id]


def _branch(task: Task, handle: JsonObject, name: str) -> Frame:
    branches = _branches(task, handle, name)
    if name not in branches:
        raise TaskError(f"No branch named '{name}' was started.{did_you_mean(name, branches)}")
    return branches[name]


def _one_of(*names: str | None) -> str:
    for name in filter(None, names):
        return name
    raise InvalidInput("Give a workflow_name or a definition_id.")
