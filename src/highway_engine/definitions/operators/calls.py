"""A tool's name and arguments, bound and checked when the definition is submitted."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from highway_engine.core.hints import did_you_mean
from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.interpret.task import Task
from highway_engine.definitions.interpret.tree import Action
from highway_engine.definitions.language.expressions import Constant, Expression, Secret
from highway_engine.definitions.language.operations import size_of
from highway_engine.definitions.language.templates import Fields, mask_secrets
from highway_engine.definitions.operators.tool_step import call_builtin
from highway_engine.tools.builtin import BUILTINS, as_declared, refusal


@dataclass(frozen=True)
class Call:
    function: str
    args: list[Json]
    kwargs: JsonObject
    function_field: str = "function"
    kwargs_field: str = "kwargs"

    @classmethod
    def of(cls, role: str, function: str, kwargs: JsonObject) -> Self:
        return cls(function, [], kwargs, role, f"{role}_kwargs")

    def bind(
        self, parameters: Sequence[str], required: Collection[str], site: Site
    ) -> dict[str, tuple[str, Json]]:
        """Each argument by its parameter's name, with the field that gave it."""
        if len(self.args) > len(parameters):
            site.error("args", f"{self.function} takes at most {len(parameters)} arguments.")
        named = zip(parameters, self.args, strict=False)
        bound = {name: (f"args[{i}]", value) for i, (name, value) in enumerate(named)}
        for name, value in self.kwargs.items():
            part = f"{self.kwargs_field}.{name}"
            if name not in parameters:
                hint = (
                    did_you_mean(name, parameters) or f" It has: {', '.join(parameters) or 'none'}."
                )
                site.error(part, f"{self.function} has no such parameter.{hint}")
            elif name in bound:
                site.error(part, f"{bound[name][0]} gives this argument already.")
            else:
                bound[name] = part, value
        for name in required:
            if name not in bound:
                site.error(f"{self.kwargs_field}.{name}", f"{self.function} needs this argument.")
        return bound


INTERPRETED: dict[str, Callable[[Call, Site], Action]] = {}
"""The tools that need the interpreter, such as a wait for a branch. `builtins` fills it."""


def compile_call(call: Call, site: Site) -> Action:
    if call.function in INTERPRETED:
        return INTERPRETED[call.function](call, site)
    if reason := refusal(call.function, call.kwargs):
        site.error(call.function_field, reason)
    elif call.function in BUILTINS:
        return StepTool(call, site)
    else:
        hint = did_you_mean(call.function, [*BUILTINS, *INTERPRETED])
        site.error(call.function_field, f"There is no tool named '{call.function}'.{hint}")
    return Refused()


class StepTool(Action):
    """A tool that is one step."""

    calls_tools = True
    finishes = True

    def __init__(self, call: Call, site: Site) -> None:
        self._name = call.function
        self._tool = tool = BUILTINS[call.function]
        if tool.variadic:
            call = _with_extras_packed(call, tool.parameters)
        arguments: dict[str, Expression] = {}
        for name, (part, value) in call.bind([*tool.types], tool.required, site).items():
            is_program = name == tool.unpasted and isinstance(value, str)
            arguments[name] = (
                site.program(part, value) if is_program else site.template(part, value)
            )
            if isinstance(arguments[name], Constant) and value is not None:
                with site.checking(part):
                    as_declared(name, value, tool.types[name])
        self._arguments = Fields(arguments)

    async def run(self, task: Task) -> Json:
        tool, template = self._tool, self._arguments
        if tool.status_field and task.is_routed_on(tool.status_field):
            template = Fields({"check": Constant(False)} | template.fields)
        arguments, slots = mask_secrets(template, task.scope)
        task.holding.keep("arguments", size_of(arguments))
        result = await call_builtin(task, self._name, arguments, slots)
        return Secret(arguments["name"]) if tool.gives_secret else result


class Refused(Action):
    """Stands in for a call that was refused, so that checking can go on."""

    calls_tools = True

    async def run(self, task: Task) -> Json:
        raise AssertionError("A definition with errors is never run.")


def _with_extras_packed(call: Call, own: Sequence[str]) -> Call:
    """For a tool that passes further arguments on, in its `args` and `kwargs`."""
    kwargs = {name: value for name, value in call.kwargs.items() if name in own}
    kwargs["args"] = call.args[len(own) :]
    kwargs["kwargs"] = {name: value for name, value in call.kwargs.items() if name not in own}
    return replace(call, args=call.args[: len(own)], kwargs=kwargs)
