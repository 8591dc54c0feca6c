"""The `@workflow` decorator and the workflows that this process has imported."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import check_name
from highway_engine.core.values import JsonObject, restore, rich_annotations

if TYPE_CHECKING:
    from highway_engine.core.context import Context

WorkflowFunction: TypeAlias = Callable[..., Awaitable[Any]]
Program: TypeAlias = Callable[["Context", JsonObject], Awaitable[Any]]
"""What a runtime executes: a Python workflow or a definition, given its context and inputs."""

_Function = TypeVar("_Function", bound=WorkflowFunction)

registered: dict[str, WorkflowFunction] = {}


def workflow(function: _Function) -> _Function:
    """Register an async function as a workflow under its own name.

    A name that begins with an underscore can be started only as a child, never by a client.
    """
    name, is_async = function.__name__, inspect.iscoroutinefunction(function)
    if not is_async:
        raise InvalidInput(f"Workflow '{name}' must be declared with `async def`.")
    register(name, function)
    return function


def register(name: str, function: WorkflowFunction) -> None:
    other = registered.get(check_name("A workflow's name", name), function)
    if other.__module__ != function.__module__:
        raise InvalidInput(
            f"Both {other.__module__} and {function.__module__} define a workflow '{name}'. "
            "Rename one."
        )
    registered[name] = function


def name_of(function: WorkflowFunction) -> str:
    for name, candidate in registered.items():
        if candidate is function:
            return name
    raise InvalidInput(f"{function!r} is not a workflow. Decorate it with @workflow.")


def is_public(name: str) -> bool:
    return not name.startswith("_")


def as_program(function: WorkflowFunction) -> Program:
    """Pass a run's inputs as keyword arguments, in the types that the function declares."""

    async def program(ctx: Context, inputs: JsonObject) -> Any:
        types = rich_annotations(function)
        typed = {k: restore(v, types[k]) if k in types else v for k, v in inputs.items()}
        return await function(ctx, **typed)

    return program
