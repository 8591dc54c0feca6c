"""The `@workflow` decorator and the workflows that this process has imported."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import check_name
from highway_engine.core.registry import Registry, in_workflow, is_inside_run
from highway_engine.core.values import JsonObject, restore, rich_annotations

if TYPE_CHECKING:
    from highway_engine.core.context import Context

WorkflowFunction: TypeAlias = Callable[..., Awaitable[Any]]
Program: TypeAlias = Callable[["Context", JsonObject], Awaitable[Any]]
"""What a runtime executes: a Python workflow or a definition, given its context and inputs."""

_Function = TypeVar("_Function", bound=WorkflowFunction)

registered: dict[str, WorkflowFunction] = {}
_names = Registry()


def workflow(function: _Function) -> _Function:
    """Register an async function as a workflow under its own name.

    A name that begins with an underscore can be started only as a child, never by a client.
    One that a run defines is not registered, since no worker could find it again.
    """
    name, is_async = function.__name__, inspect.iscoroutinefunction(function)
    if not is_async:
        raise InvalidInput(f"Workflow '{name}' must be declared with `async def`.")
    register(name, function)
    return function


def register(name: str, function: WorkflowFunction) -> None:
    check_name("A workflow's name", name)
    if is_inside_run():
        return
    _names.check_module("workflow", name, function)
    _names.add(name, function)
    registered[name] = function if len(_names[name]) == 1 else _ambiguous(name, function)


def _ambiguous(name: str, latest: WorkflowFunction) -> WorkflowFunction:
    @wraps(latest)
    async def refuse(ctx: Context, /, **inputs: Any) -> Any:
        if ctx.patched("ambiguous-name"):  # a run that began while the name was one's goes on
            raise InvalidInput(
                f"Several workflows or agents are named '{name}', so it is unclear which one is "
                "meant. Give each a name of its own."
            )
        return await latest(ctx, **inputs)

    return refuse


def name_of(function: WorkflowFunction) -> str:
    for name, candidate in registered.items():
        if candidate is function:
            return name
    raise InvalidInput(
        f"{function!r} is not a workflow that a worker can find. Decorate it with @workflow at the "
        "top of a module, under a name of its own, and pass it what it needs as inputs."
    )


def is_public(name: str) -> bool:
    return not name.startswith("_")


def as_program(function: WorkflowFunction) -> Program:
    """Pass a run's inputs as keyword arguments, in the types that the function declares."""

    async def program(ctx: Context, inputs: JsonObject) -> Any:
        in_workflow.set(True)
        types = rich_annotations(function)
        typed = {k: restore(v, types[k]) if k in types else v for k, v in inputs.items()}
        return await function(ctx, **typed)

    return program
