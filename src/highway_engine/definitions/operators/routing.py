"""`condition`, `switch` and `terminate`."""

import asyncio
from typing import NoReturn

from highway_engine.core.events import RouteChosen, WorkflowTerminated
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.language.errors import TaskError
from highway_engine.language.operations import as_text, equal, is_true


class ConditionAction(Action):
    has_result = False

    def __init__(self, spec: document.ConditionOperator, context: CompileContext) -> None:
        self._condition = context.condition("condition", spec.condition)
        self._arms = {True: spec.if_true, False: spec.if_false}
        self.targets = _targets({"if_true": spec.if_true, "if_false": spec.if_false}, context)

    async def run(self, task: TaskContext) -> JsonObject:
        holds = is_true(task.value(self._condition))
        return _decided(task, holds, self._arms[holds])


class SwitchAction(Action):
    has_result = False

    def __init__(self, spec: document.SwitchOperator, context: CompileContext) -> None:
        self._cases = dict(sorted(spec.cases.items()))
        self._default = spec.default
        self._selector = context.selector("switch_on", spec.switch_on)
        cases = {f"cases.{case}": target for case, target in spec.cases.items()}
        self.targets = _targets({**cases, "default": spec.default}, context)

    async def run(self, task: TaskContext) -> JsonObject:
        value = task.value(self._selector)
        exact = self._cases.get(as_text(value))
        alike = (target for case, target in self._cases.items() if equal(case, value))
        return _decided(task, value, exact or next(alike, self._default))


class TerminateAction(Action):
    def __init__(self, spec: document.TerminateOperator, context: CompileContext) -> None:
        self._status = spec.status
        self._result = context.template("result", spec.result)
        self._reason = context.template("reason", spec.reason)
        for name in ("result_key", "on_success_task_id", "postconditions"):
            if getattr(spec, name):
                context.warn(name, "This has no effect, since nothing runs after a terminate.")

    async def run(self, task: TaskContext) -> NoReturn:
        result, reason = task.value(self._result), task.text(self._reason)
        task.ctx.log(WorkflowTerminated(task.id, self._status, result, reason))
        why = reason or f"Task '{task.id}' ended the run."
        errors = {"failed": TaskError(why, "terminated"), "cancelled": asyncio.CancelledError(why)}
        await task.run.stop(errors.get(self._status, result))


def _targets(by_field: dict[str, str | None], context: CompileContext) -> tuple[str, ...]:
    for part, task_id in by_field.items():
        if task_id == context.task_id:
            context.error(part, "A task cannot choose itself. To repeat tasks, use a while loop.")
        elif task_id is not None and not context.block.owns(task_id):
            hint = did_you_mean(task_id, context.block.sources.keys() - {task_id})
            context.error(part, f"No task beside this one is named '{task_id}'.{hint}")
    return tuple(sorted({task_id for task_id in by_field.values() if task_id is not None}))


def _decided(task: TaskContext, value: Json, target: str | None) -> JsonObject:
    task.ctx.log(RouteChosen(task.id, value, target))
    return {"result": value, "next_task": target}
