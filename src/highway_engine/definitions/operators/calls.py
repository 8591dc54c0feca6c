"""`task`: a call of a tool, whose arguments are bound and checked at compile time."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CallSpec, CompileContext
from highway_engine.definitions.compile.problems import Problems
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.language.expressions import Constant, Expression, SecretRef
from highway_engine.definitions.language.operations import size_of
from highway_engine.definitions.language.templates import Fields, mask_secrets
from highway_engine.definitions.operators.tool_step import call_builtin
from highway_engine.tools.builtin import BUILTINS, as_declared, refusal


def compile_task_call(spec: document.TaskOperator, context: CompileContext) -> Action:
    return compile_call(CallSpec(spec.function, spec.args, spec.kwargs), context)


def compile_call(call: CallSpec, context: CompileContext) -> Action:
    control_tools = context.compilation.control_tools
    if call.function in control_tools:
        return control_tools[call.function](call, context)
    if reason := refusal(call.function, call.kwargs):
        context.error(call.function_field, reason)
    elif call.function in BUILTINS:
        return StepAction(call, context)
    else:
        hint = did_you_mean(call.function, [*BUILTINS, *control_tools])
        context.error(call.function_field, f"There is no tool named '{call.function}'.{hint}")
    return InvalidCall()


def bind_arguments(
    call: CallSpec, parameters: Sequence[str], required: Collection[str], problems: Problems
) -> dict[str, tuple[str, Json]]:
    """By the name of each parameter that is given: the field that gives it, and its value."""
    if len(call.args) > len(parameters):
        problems.error("args", f"{call.function} takes at most {len(parameters)} arguments.")
    named = zip(parameters, call.args, strict=False)
    bound = {name: (f"args[{i}]", value) for i, (name, value) in enumerate(named)}
    for name, value in call.kwargs.items():
        part = f"{call.kwargs_field}.{name}"
        if name not in parameters:
            hint = did_you_mean(name, parameters) or f" It has: {', '.join(parameters) or 'none'}."
            problems.error(part, f"{call.function} has no such parameter.{hint}")
        elif name in bound:
            problems.error(part, f"{bound[name][0]} gives this argument already.")
        else:
            bound[name] = part, value
    for name in required:
        if name not in bound:
            problems.error(f"{call.kwargs_field}.{name}", f"{call.function} needs this argument.")
    return bound


class StepAction(Action):
    """A call of a built-in tool that is one step."""

    calls_tools = True
    runs_to_completion = True

    def __init__(self, call: CallSpec, context: CompileContext) -> None:
        self._name = call.function
        self._tool = tool = BUILTINS[call.function]
        if tool.variadic:
            call = _with_extras_packed(call, tool.parameters)
        arguments: dict[str, Expression] = {}
        for name, (part, value) in bind_arguments(
            call, [*tool.types], tool.required, context
        ).items():
            is_program = name == tool.unpasted and isinstance(value, str)
            arguments[name] = (context.program if is_program else context.template)(part, value)
            if isinstance(arguments[name], Constant) and value is not None:
                with context.checking(part):
                    as_declared(name, value, tool.types[name])
        self._arguments = Fields(arguments)

    async def run(self, task: TaskContext) -> Json:
        tool, template = self._tool, self._arguments
        if tool.status_field and task.is_result_tested(tool.status_field):
            template = Fields({"check": Constant(False)} | template.fields)
        arguments, slots = mask_secrets(template, task.scope)
        task.budget.set("arguments", size_of(arguments))
        result = await call_builtin(task, self._name, arguments, slots)
        return SecretRef(arguments["name"]) if tool.gives_secret else result


class InvalidCall(Action):
    """Stands in for a call with an error, so that checking can go on."""

    calls_tools = True

    async def run(self, task: TaskContext) -> Json:
        raise AssertionError("A definition with errors is never run.")


def _with_extras_packed(call: CallSpec, own: Sequence[str]) -> CallSpec:
    """For a tool that passes further arguments on, in its `args` and `kwargs`."""
    kwargs = {name: value for name, value in call.kwargs.items() if name in own}
    kwargs["args"] = call.args[len(own) :]
    kwargs["kwargs"] = {name: value for name, value in call.kwargs.items() if name not in own}
    return replace(call, args=call.args[: len(own)], kwargs=kwargs)
