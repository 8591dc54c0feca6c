"""`task`: a call of a tool, whose arguments are bound and checked at compile time."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from highway_engine.core.step_limits import Bucket
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CallSpec, CompileContext, Problems
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.operators.task_limits import TaskLimit, compile_limits
from highway_engine.definitions.operators.tool_step import BuiltinCall, run_call
from highway_engine.language.expressions import Constant, Expression
from highway_engine.language.operations import SecretRef, size_of
from highway_engine.language.templates import MASK, Fields, mask_secrets
from highway_engine.tools.builtin import BUILTINS, CALLS_FUNCTION, convert_argument, why_unsupported
from highway_engine.tools.functions import ToolFunction, find_function
from highway_engine.tools.limits import buckets_of_function


def compile_task_call(spec: document.TaskOperator, context: CompileContext) -> Action:
    action = compile_call(CallSpec(spec.function, spec.args, spec.kwargs), context)
    if isinstance(action, StepAction):
        action.limit_by(spec, context)
        action.is_short = spec.short
    elif (spec.concurrency or spec.rate) and not isinstance(action, InvalidCall):
        field = "concurrency" if spec.concurrency else "rate"
        context.error(field, "Only a task that calls an outside tool can have a limit.")
    return action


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
        self._limits: dict[str, TaskLimit] = {}
        self.is_short = False
        for name, part, value in bind_arguments(call, [*tool.types], tool.required, context):
            check = partial(convert_argument, name, declared=tool.types[name])
            if name == tool.code_parameter and isinstance(value, str):
                self._arguments[name] = context.program(part, value, check)
            else:
                self._arguments[name] = context.template(
                    part, value, None if value is None else check
                )

    def limit_by(self, spec: document.TaskOperator, context: CompileContext) -> None:
        self._limits = compile_limits(spec, {*self._arguments, *spec.kwargs}, context)

    async def run(self, task: TaskContext) -> Json:
        name, tool, templates, policies = self._name, self._tool, self._arguments, task.policies
        if tool.status_field and task.is_result_tested(tool.status_field):
            templates = {"check": Constant(False)} | templates
        arguments, slots = mask_secrets(Fields(templates), task.scope)
        task.budget.set("arguments", size_of(arguments))
        repeatable, timeout = tool.repeatable, policies.timeout
        own = None
        if name == CALLS_FUNCTION and (
            own := find_function(str(arguments["function"]), task.ctx.registry)
        ):
            repeatable, timeout = own.spec.is_repeatable, timeout or own.spec.timeout
        concurrency, rate = self._buckets(task, own, arguments)
        key = encode([task.ctx.run.workflow_name, task.id, name]).decode()
        limits = repeatable, timeout, policies.kill_on_timeout, policies.breaker
        shown = {key: MASK if key in tool.hidden else value for key, value in arguments.items()}
        result = await task.ctx.step(
            task.id,
            run_call,
            BuiltinCall(name, arguments, slots, *limits, key),
            retry=policies.retry or tool.retry,
            repeatable=repeatable,
            short=self.is_short or bool(own and own.spec.short),
            concurrency=concurrency,
            rate=rate,
            kind=tool.kind,
            logged_input={"function": name, "arguments": shown},
        )
        return SecretRef(arguments["name"]) if tool.gives_secret else result

    def _buckets(
        self, task: TaskContext, own: ToolFunction | None, arguments: JsonObject
    ) -> tuple[Bucket | None, Bucket | None]:
        """For concurrency and for rate. No task can lift a limit of the `@tool` function."""
        if self._tool.variadic:
            names = own.signature.parameters if own else ()
            by_position = dict(zip(names, arguments["args"], strict=False))
            arguments = arguments | by_position | arguments["kwargs"]
        concurrency, rate = buckets_of_function(task.ctx.run, own, arguments)
        declared = {field: each.bucket(task, arguments) for field, each in self._limits.items()}
        return concurrency or declared.get("concurrency"), rate or declared.get("rate")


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
