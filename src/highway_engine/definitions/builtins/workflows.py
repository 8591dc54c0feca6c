"""Tools for branches, other workflows and schedules."""

from datetime import UTC, datetime
from typing import Literal

from highway_engine.core.cron import next_time
from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import queue_name
from highway_engine.core.steps import current_step
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.builtins.function_tool import function_tool
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.document import Count, Name, Object, Seconds, StrictStruct
from highway_engine.definitions.interpret.frame import Frame
from highway_engine.definitions.interpret.rejections import rejections_from_children
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import NestedResult
from highway_engine.definitions.operators.children import run_children
from highway_engine.definitions.operators.forks import HANDLE_SUFFIX, branch_results
from highway_engine.language.errors import TaskError


@function_tool(nested_result=lambda _: NestedResult("branches"))
async def wait_for_branches(
    task: TaskContext, fork_data: Object, timeout_seconds: Seconds = 300
) -> JsonObject:
    return await _wait(task, _branches(task, fork_data), timeout_seconds)


@function_tool(nested_result=lambda known: NestedResult("branch", known.get("branch_name")))
async def wait_for_branch(
    task: TaskContext, fork_data: Object, branch_name: str, timeout_seconds: Seconds | None = None
) -> Json:
    branch = _branch(task, fork_data, branch_name)
    results = await _wait(task, {branch_name: branch}, timeout_seconds)
    if (await branch.outcome()).status == "cancelled":
        raise TaskError(f"The branch '{branch_name}' was cancelled.", "cancelled")
    return results[branch_name]


@function_tool()
async def cancel_branch(task: TaskContext, fork_data: Object, branch_name: str) -> JsonObject:
    branch = _branch(task, fork_data, branch_name)
    branch.cancel_branch()
    outcome = await branch.outcome()
    task.scope.merge(branch.state.namespace)
    return {"branch": branch_name, "status": outcome.status}


@function_tool(find_rejections=rejections_from_children)
async def execute_workflow(
    task: TaskContext,
    workflow_name: str | None = None,
    inputs: Object | None = None,
    definition_id: str | None = None,
    workflow_id: str | None = None,
    timeout_seconds: Seconds | None = None,
) -> Json:
    workflow = _first_given(definition_id, workflow_id, workflow_name)
    calls = {workflow: (workflow, inputs or {})}
    return (await run_children(task, calls, timeout_seconds, by_name=False))[workflow]


class TargetParams(StrictStruct):
    inputs: Object | None = None
    workflow_name: str | None = None
    definition_id: str | None = None


def _check_cron(arguments: JsonObject, context: CompileContext) -> None:
    if "cron_expression" in arguments:
        with context.checking("cron_expression"):
            next_time(arguments["cron_expression"], "UTC", datetime.now(UTC))
    if arguments.get("target_queue") and not context.compilation.is_stored:
        with context.checking("target_queue"):
            queue_name(arguments["target_queue"])


@function_tool(check=_check_cron)
async def durable_cron(
    task: TaskContext,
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
    exact = definition_id or target.definition_id  # an id names one version already
    workflow = _first_given(exact, workflow_name, target.workflow_name)
    version = None if exact else workflow_version
    args = job_name, cron_expression, workflow, target.inputs or {}, version
    # The queue stays out of the fingerprint, which runs that began before it counted have logged.
    return await task.ctx.step(
        task.id, _schedule, *args, target_queue or None, kind="task", logged_input=args
    )


async def _schedule(
    job_name: str,
    cron: str,
    workflow: str,
    inputs: JsonObject,
    version: int | None,
    queue: str | None,
) -> JsonObject:
    return await current_step().services.put_schedule(
        job_name, cron, workflow, inputs, version, queue
    )


async def _wait(task: TaskContext, branches: dict[str, Frame], seconds: float | None) -> JsonObject:
    overdue = TaskError(f"The branches did not end within {seconds or 0:g} s.", "timeout")
    return await task.resumable(task.within(seconds, branch_results(task, branches), overdue))


def _branches(task: TaskContext, handle: JsonObject, only: str | None = None) -> dict[str, Frame]:
    fork_id = str(handle.get("join_event_name")).removesuffix(HANDLE_SUFFIX)
    frame = next((frame for frame in task.frame.outward() if fork_id in frame.forks), None)
    if frame is None:
        raise TaskError("Its first argument must be the result of a parallel task in reach of it.")
    frame.state.forks[fork_id].mark_awaited(frame.forks[fork_id] if only is None else [only])
    return frame.forks[fork_id]


def _branch(task: TaskContext, handle: JsonObject, name: str) -> Frame:
    branches = _branches(task, handle, name)
    if name not in branches:
        raise TaskError(f"No branch named '{name}' was started.{did_you_mean(name, branches)}")
    return branches[name]


def _first_given(*names: str | None) -> str:
    if name := next(filter(None, names), None):
        return name
    raise InvalidInput("Give a workflow_name or a definition_id.")
