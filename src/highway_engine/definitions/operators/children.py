"""`child_workflow`."""

from highway_engine.core.errors import ChildFailed, RecordedError
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.interpret.concurrency import gather_until
from highway_engine.definitions.interpret.rejections import rejections_from_children
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.limits import MAX_FAN_OUT
from highway_engine.language.errors import TaskError
from highway_engine.language.operations import kind_of


class ChildWorkflowAction(Action):
    def __init__(self, spec: document.ChildWorkflowOperator, context: CompileContext) -> None:
        self.find_rejections = rejections_from_children
        self._timeout = spec.timeout_seconds
        self._children = {
            name: (
                context.template(f"children.{name}.workflow_name", child.workflow_name),
                context.template(f"children.{name}.inputs", child.inputs),
            )
            for name, child in sorted(spec.children.items())
        }
        if not 0 < len(spec.children) <= MAX_FAN_OUT:
            context.error("children", f"Give between 1 and {MAX_FAN_OUT:,} children.")

    async def run(self, task: TaskContext) -> JsonObject:
        calls = {name: (task.text(w), task.value(i)) for name, (w, i) in self._children.items()}
        return await run_children(task, calls, self._timeout, by_name=True)


async def run_children(
    task: TaskContext, calls: dict[str, tuple[str, Json]], timeout: float | None, *, by_name: bool
) -> JsonObject:
    """Wait for all. A failed child then fails the task, unless a condition reads its status."""
    for name, (_, inputs) in calls.items():
        if not isinstance(inputs, dict):
            raise TaskError(f"The inputs of '{name}' must be an object, not {kind_of(inputs)}.")
    if timeout is not None:
        await task.ctx.update_now()
    overdue = TaskError(f"Its child workflows did not end within {timeout or 0:g} s.", "timeout")
    everyone = gather_until({name: _run_child(task, *call) for name, call in calls.items()})
    reports = await task.within(timeout, everyone, overdue)
    for name, report in reports.items():
        under = name if by_name else None
        if "error" in report and not task.is_result_tested("status", under=under):
            message = f"Child '{name}' failed: {report['error']['message']}"
            raise RecordedError(report["error"] | {"message": message})
    return reports


async def _run_child(task: TaskContext, workflow: str, inputs: JsonObject) -> JsonObject:
    try:
        return {"status": "completed", "result": await task.ctx.child(workflow, **inputs)}
    except ChildFailed as error:
        return {"status": "failed", "result": None, "error": error.failure}
