"""Turns an annotated function into a tool that definitions can call."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias, get_type_hints

from highway_engine.core.values import Json, JsonObject
from highway_engine.definitions.compile.context import CallCompiler, CallSpec, CompileContext
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.definitions.interpret.tree import Action, NestedResult, Rejections
from highway_engine.definitions.operators.calls import bind_arguments
from highway_engine.language.expressions import Constant, Expression
from highway_engine.tools.builtin import convert_argument

_Function: TypeAlias = Callable[..., Awaitable[Json]]


def function_tool(
    *,
    writes: tuple[str, ...] = (),
    check: Callable[[JsonObject, CompileContext], None] | None = None,
    nested_result: Callable[[JsonObject], NestedResult] | None = None,
    find_rejections: Callable[[Json], Rejections] | None = None,
) -> Callable[[_Function], CallCompiler]:
    """The function gets a `TaskContext` and then the call's arguments, in the declared types.

    `writes` names the variables that it sets. `check` and `nested_result` are called at compile
    time, with the arguments that hold no template. `Action` explains the last two options.
    """

    def decorate(function: _Function) -> CallCompiler:
        _, *parameters = inspect.signature(function).parameters.values()
        hints = get_type_hints(function, include_extras=True)
        types = {each.name: hints[each.name] for each in parameters}
        required = [each.name for each in parameters if each.default is each.empty]

        def compile_call(call: CallSpec, context: CompileContext) -> Action:
            action, constants = _FunctionAction(function, types), {}
            for name, part, value in bind_arguments(call, [*types], required, context):
                if value is not None or name in required:
                    action.arguments[name] = context.template(part, value)
                    if isinstance(action.arguments[name], Constant):
                        with context.checking(part):
                            constants[name] = convert_argument(name, value, types[name])
            context.symbols.written.update(writes)
            action.nested_results = [nested_result(constants)] if nested_result else []
            action.find_rejections = find_rejections
            if check:
                with context.checking(call.kwargs_field):
                    check(constants, context.at(call.kwargs_field))
            return action

        return compile_call

    return decorate


class _FunctionAction(Action):
    def __init__(self, function: _Function, types: dict[str, Any]) -> None:
        self.arguments: dict[str, Expression] = {}
        self._function = function
        self._types = types

    async def run(self, task: TaskContext) -> Json:
        arguments = {
            name: convert_argument(name, task.value(template), self._types[name])
            for name, template in self.arguments.items()
        }
        return await self._function(task, **arguments)
