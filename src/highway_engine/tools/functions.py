"""The `@tool` decorator, and the `function` body that calls what it registered."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, overload

import msgspec

from highway_engine.core.errors import Forbidden, InvalidInput, NotFound
from highway_engine.core.grants import may_use
from highway_engine.core.schemas import validate
from highway_engine.core.steps import current_step, invoke
from highway_engine.core.values import Json, JsonObject, restore, rich_annotations
from highway_engine.tools.signatures import describe
from highway_engine.tools.spec import ToolSpec

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Registered(msgspec.Struct, frozen=True):
    function: Callable[..., Any]
    spec: ToolSpec


registered: dict[str, Registered] = {}


@overload
def tool(function: _Function, /) -> _Function: ...


@overload
def tool(
    *,
    name: str | None = ...,
    confirm: bool = ...,
    repeatable: bool | None = ...,
    timeout: float | None = ...,
) -> Callable[[_Function], _Function]: ...


def tool(function: Callable[..., Any] | None = None, /, **fields: Any) -> Any:
    """Register a plain or async function as a tool, described by its hints and docstring.

    The function is returned as it is, so it can still be called and tested directly.
    """
    if function is None:
        return partial(tool, **fields)
    if not callable(function):
        raise InvalidInput('Write `@tool`, or give options by name, as in `@tool(name="search")`.')
    name = fields.pop("name", None) or function.__name__
    other = registered[name].function if name in registered else function
    if other.__module__ != function.__module__:
        raise InvalidInput(
            f"Both {other.__module__} and {function.__module__} define a tool '{name}'. Rename one."
        )
    spec = ToolSpec(name, *describe(function), function=name, **fields)
    registered[name] = Registered(function, spec)
    return function


def spec_of(function: Callable[..., Any]) -> ToolSpec:
    for entry in registered.values():
        if entry.function is function:
            return entry.spec
    raise InvalidInput(f"{function!r} is not a tool. Decorate it with @tool.")


async def run_function(
    name: str, args: Sequence[Json], kwargs: JsonObject, *, confirmed: bool
) -> Json:
    """Call a registered function on its own terms, whatever the calling definition declares."""
    entry = _find(name, current_step().run.tenant_id)
    if entry.spec.confirm and not confirmed:
        raise Forbidden(f"'{name}' runs only as an agent's tool that has \"confirm\": true.")
    try:
        arguments = inspect.signature(entry.function).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise InvalidInput(f"The arguments do not fit '{name}': {error}.") from None
    validate(entry.spec.parameters, arguments)
    types = rich_annotations(entry.function)
    typed = {k: restore(v, types[k]) if k in types else v for k, v in arguments.items()}
    return await invoke(partial(entry.function, **typed))


def lookup(name: str) -> Registered | None:
    """A function that this process has, by its name as a tool or by its dotted path."""
    by_path = (
        entry
        for entry in registered.values()
        if name == f"{entry.function.__module__}.{entry.function.__name__}"
    )
    return registered.get(name) or next(by_path, None)


def is_hidden(tool: ToolSpec, tenant_id: str) -> bool:
    """True for a function that the tenant may not call, whose description is the operator's."""
    entry = lookup(tool.function) if tool.function else None
    return entry is not None and not may_use(tenant_id, entry.spec.name)


def _find(name: str, tenant_id: str) -> Registered:
    entry = lookup(name)
    if entry is None:
        raise NotFound(
            f"This worker has no function '{name}'. Decorate it with @tool, and start the worker "
            "with `hwe worker --import MODULE`."
        )
    if not may_use(tenant_id, entry.spec.name):
        raise Forbidden(
            f"Tenant '{tenant_id}' may not call '{entry.spec.name}'. The server's operator can "
            "allow it in HWE_PYTHON_TENANTS."
        )
    return entry
