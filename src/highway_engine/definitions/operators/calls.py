"""`task`: a call of a tool, whose arguments are bound and checked at compile time."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json, encode
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CallSpec, CompileContext, Problems
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.operators.tool_step import BuiltinCall, run_call
from highway_engine.language.expressions import Constant, Expression
from highway_engine.language.operations import SecretRef, size_of
from highway_engine.language.templates import MASK, Fields, mask_secrets
from highway_engine.tools.builtin import BUILTINS, CALLS_FUNCTION, convert_argument, why_unsupported
from highway_engine.tools.functions import find_function


def compile_task_call(spec: document.TaskOperator, context: CompileContext) -> Action:
    return compile_call(CallSpec(spec.function, spec.args, spec.kwargs), context)


def compile_call(call: CallSpec, context: CompileContext) -> Action:
    control_tools = context.compilation.control_tools
    if call.function in control_tools:
        return control_tools[call.function](call, context)
    if reason := why_unsupported(call.function, call.kwargs):
        context.error(call.function_field, reason)
    elif call.function in BUILTINS:
        return StepAction(call, context)
    else:
        hint = did_you_mean(call.function, [*BUILTINS, *control_tools])
        context.error(call.function_field, f"There is no tool named '{call.function}'.{hint}")
    return InvalidCall()


def bind_arguments(
    call: CallSpec, parameters: Sequence[str], required: Collection[str], problems: Problems
) -> list[tuple[str, str, Json]]:
    """For each argument: its parameter's name, the field that gives it, and its value."""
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
    return [(name, *given) for name, given in bound.items()]


class StepAction(Action):
    """A call of a built-in tool that is one step."""

    calls_tools = True
    runs_to_completion = True

    def __init__(self, call: CallSpec, context: CompileContext) -> None:
        self._name = call.function
        self._tool = tool = BUILTINS[call.function]
        if tool.variadic:
            call = _with_extras_packed(call, tool.parameters)
        self._arguments: dict[str, Expression] = {}
        for name, part, value in bind_arguments(call, [*tool.types], tool.required, context):
            check = partial(convert_argument, name, declared=tool.types[name])
            if name == tool.code_parameter and isinstance(value, str):
                self._arguments[name] = context.program(part, value, check)
            else:
                self._arguments[name] = context.template(
                    part, value, None if value is None else check
                )

    async def run(self, task: TaskContext) -> Json:
        name, tool, templates, policies = self._name, self._tool, self._arguments, task.policies
        if tool.status_field and task.is_result_tested(tool.status_field):
            templates = {"check": Constant(False)} | templates
        arguments, slots = mask_secrets(Fields(templates), task.scope)
        task.budget.set("arguments", size_of(arguments))
        repeatable, timeout = tool.repeatable, policies.timeout
        if name == CALLS_FUNCTION and (
            own := find_function(str(arguments["function"]), task.ctx.registry)
        ):
            repeatable, timeout = own.spec.is_repeatable, timeout or own.spec.timeout
        key = encode([task.ctx.run.workflow_name, task.id, name]).decode()
        limits = repeatable, timeout, policies.kill_on_timeout, policies.breaker
        shown = {key: MASK if key in tool.hidden else value for key, value in arguments.items()}
        result = await task.ctx.step(
            task.id,
            run_call,
            BuiltinCall(name, arguments, slots, *limits, key),
            retry=policies.retry or tool.retry,
            repeatable=repeatable,
            kind=tool.kind,
            logged_input={"function": name, "arguments": shown},
        )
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
