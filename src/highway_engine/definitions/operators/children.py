"""`child_workflow`."""

from collections.abc import Iterable

from highway_engine.core.errors import ChildFailed, RecordedError
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.deadlines import within
from highway_engine.definitions.interpret.gather import gather_until
from highway_engine.definitions.interpret.rejections import from_children
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action, Keys
from highway_engine.definitions.language.operations import kind_of
from highway_engine.definitions.limits import MAX_FAN_OUT


class ChildWorkflow(Action):
    def __init__(self, spec: model.ChildWorkflow, site: Site) -> None:
        self._timeout = spec.timeout_seconds
        self._children = {
            name: (
                site.template(f"children.{name}.workflow_name", child.workflow_name),
                site.template(f"children.{name}.inputs", child.inputs),
            )
            for name, child in sorted(spec.children.items())
        }
        if not 0 < len(spec.children) <= MAX_FAN_OUT:
            site.error("children", f"Give between 1 and {MAX_FAN_OUT:,} children.")

    async def run(self, task: Task) -> JsonObject:
        calls = {name: (task.text(w), task.value(i)) for name, (w, i) in self._children.items()}
        return await run_children(task, calls, self._timeout, by_name=True)

    def rejections(self, result: Json) -> Iterable[tuple[Keys, JsonObject]]:
        return from_children(result)


async def run_children(
    task: Task, calls: dict[str, tuple[str, Json]], timeout: float | None, *, by_name: bool
) -> JsonObject:
    """Let every child end. One that failed then fails the task, unless a condition looks."""
    for name, (_, inputs) in calls.items():
        if not isinstance(inputs, dict):
            raise TaskError(f"The inputs of '{name}' must be an object, not {kind_of(inputs)}.")
    if timeout is not None:
        await task.ctx.update_now()
    late = TaskError(f"Its child workflows did not end within {timeout or 0:g} s.", "timeout")
    everyone = gather_until({name: _run_child(task, *call) for name, call in calls.items()})
    reports = await within(task.ctx, task.until(timeout), everyone, late, task.id)
    for name, report in reports.items():
        if "error" in report and not task.is_routed_on("status", under=name if by_name else None):
            message = f"Child '{name}' failed: {report['error']['message']}"
            raise RecordedError(report["error"] | {"message": message})
    return reports


async def _run_child(task: Task, workflow: str, inputs: JsonObject) -> JsonObject:
    try:
        return {"status": "completed", "result": await task.ctx.child(workflow, **inputs)}
    except ChildFailed as error:
        return {"status": "failed", "result": None, "error": error.failure}
