"""`condition`, `switch` and `terminate`."""

from typing import NoReturn

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.interpret.run import cancel_run
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.language.operations import as_text, equal, is_true


class Condition(Action):
    has_result = False

    def __init__(self, spec: model.Condition, site: Site) -> None:
        self._condition = site.condition("condition", spec.condition)
        self._arms = {True: spec.if_true, False: spec.if_false}
        self.targets = _targets({"if_true": spec.if_true, "if_false": spec.if_false}, site)

    async def run(self, task: Task) -> JsonObject:
        holds = is_true(task.value(self._condition))
        return _decided(task, holds, self._arms[holds])


class Switch(Action):
    has_result = False

    def __init__(self, spec: model.Switch, site: Site) -> None:
        self._cases = dict(sorted(spec.cases.items()))
        self._default = spec.default
        self._selector = site.selector("switch_on", spec.switch_on)
        cases = {f"cases.{case}": target for case, target in spec.cases.items()}
        self.targets = _targets({**cases, "default": spec.default}, site)

    async def run(self, task: Task) -> JsonObject:
        value = task.value(self._selector)
        exact = self._cases.get(as_text(value))
        alike = (target for case, target in self._cases.items() if equal(case, value))
        return _decided(task, value, exact or next(alike, self._default))


class Terminate(Action):
    def __init__(self, spec: model.Terminate, site: Site) -> None:
        self._status = spec.status
        self._result = site.template("result", spec.result)
        self._reason = site.template("reason", spec.reason)
        for name in ("result_key", "on_success_task_id", "postconditions"):
            if getattr(spec, name):
                site.warn(name, "This has no effect, since nothing runs after a terminate.")

    async def run(self, task: Task) -> NoReturn:
        result, reason = task.value(self._result), task.text(self._reason)
        ended = {"task_id": task.id, "status": self._status, "result": result, "reason": reason}
        task.ctx.record("workflow_terminated", ended)

        def ending() -> Json:
            why = reason or f"Task '{task.id}' ended the run."
            if self._status == "failed":
                raise TaskError(why, "terminated")
            return result if self._status == "completed" else cancel_run(why)

        await task.run.stop(ending)


def _targets(by_field: dict[str, str | None], site: Site) -> tuple[str, ...]:
    for part, task_id in by_field.items():
        if task_id is not None:
            site.block.check_target(site, part, task_id)
    return tuple(sorted({task_id for task_id in by_field.values() if task_id is not None}))


def _decided(task: Task, value: Json, target: str | None) -> JsonObject:
    decision = {"result": value, "next_task": target}
    task.ctx.record("route_chosen", {"task_id": task.id, **decision})
    return decision
