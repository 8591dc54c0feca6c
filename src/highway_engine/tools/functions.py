"""The `@tool` decorator, and the `function` body, which calls a function that has it.

An `Agent` refers to its functions directly. But a sub-agent's run, and any step on Temporal, gets
its tool as JSON, and must look the function up in the registry by the name in `function`.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial, update_wrapper
from typing import Any, Self, TypeVar, overload
from uuid import uuid4

import msgspec

from highway_engine.core.errors import (
    EngineError,
    Forbidden,
    Interrupted,
    InvalidInput,
    NotFound,
    describe,
)
from highway_engine.core.grants import is_python_workflow
from highway_engine.core.json_schema import validate
from highway_engine.core.registry import Function, Registry, default_registry, is_importing
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject, restore, rich_annotations
from highway_engine.core.workflows import is_inside_run
from highway_engine.settings import current_settings
from highway_engine.tools.context import ToolContext, context_parameter
from highway_engine.tools.secrets import without_secrets
from highway_engine.tools.signatures import describe_function, model_signature
from highway_engine.tools.spec import ToolSpec

_Function = TypeVar("_Function", bound=Callable[..., Any])

_CLOSURE_NAME = "<closure>"
"""In place of the name of a function that no other process could find."""

_specs: dict[int, ToolSpec] = {}
"""What `@tool` said of each living function, by its id. A bound method takes no attribute."""


class ToolFunction(msgspec.Struct, frozen=True):
    function: Function
    spec: ToolSpec


class BoundTool(ToolSpec, frozen=True, dict=True):
    """An agent's tool with its function, which is not a field and so is left out of its JSON."""

    @classmethod
    def of(cls, tool: ToolSpec, function: Function) -> Self:
        bound = cls(**msgspec.structs.asdict(tool))
        vars(bound)["target"] = ToolFunction(function, spec_of(function))
        return bound

    @property
    def target(self) -> ToolFunction:
        target: ToolFunction = vars(self)["target"]
        return target


@overload
def tool(function: _Function, /, *, registry: Registry = ...) -> _Function: ...


@overload
def tool(
    *,
    name: str | None = ...,
    confirm: bool = ...,
    repeatable: bool | None = ...,
    timeout: float | None = ...,
    registry: Registry = ...,
) -> Callable[[_Function], _Function]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    registry: Registry = default_registry,
    **fields: Any,
) -> Any:
    """Make a plain or async function a tool, described by its hints and docstring.

    The function is returned as it is, so it can still be called and tested directly. Unless a run
    defines it, it is also registered under its name.
    """
    if function is None:
        return partial(tool, registry=registry, **fields)
    if not callable(function):
        raise InvalidInput('Write `@tool`, or give options by name, as in `@tool(name="search")`.')
    name, is_local = fields.pop("name", None) or function.__name__, is_inside_run()
    spec = ToolSpec(name, *describe_function(function), function=name, **fields)
    is_redefined = not is_local and function in registry.tools[name]
    if _specs.get(id(function), spec) != spec and not is_redefined:
        # The function keeps its first spec, which other agents or registries rely on.
        function = update_wrapper(partial(function), function)
    if not is_local:
        registry.tools.check_module("tool", name, function)
        registry.tools.add(name, function)
    if id(function) not in _specs:
        weakref.finalize(function, _specs.pop, id(function))
    _specs[id(function)] = spec
    return function


def spec_of(function: Function) -> ToolSpec:
    if id(function) not in _specs:
        raise InvalidInput(f"{function!r} is not a tool. Decorate it with @tool.")
    return _specs[id(function)]


def declare_function(function: Function, agent: str, registry: Registry) -> JsonObject:
    """An agent's function as a tool in JSON, under a name that never means another function."""
    spec, tables = spec_of(function), (registry.tools, registry.agent_tools)
    if is_inside_run():
        names = (n for table in tables for n in table if table[n] == [function])
        name = next(names, _CLOSURE_NAME)
    else:
        name = f"{spec.name} of {agent}"
        if not is_importing() and registry.agent_tools[name] not in ([], [function]):
            name += f" {uuid4()}"  # as in a test, where the earlier agent may still be in use
        registry.agent_tools.add(name, function)
    return dict(msgspec.to_builtins(spec), function=name)


def find_function(name: str, registry: Registry) -> ToolFunction | None:
    """The one function that the registry has under this name or dotted path."""
    found = _functions_named(name, registry)
    return ToolFunction(found[0], spec_of(found[0])) if len(found) == 1 else None


async def usable_tools(tools: list[ToolSpec]) -> list[ToolSpec]:
    """The tools that this tenant may call. Raises for one whose function cannot be looked up."""
    usable, registry = [], current_step().engine.registry
    for each in tools:
        target = _tool_function(each, registry)
        if not target:
            for name, function in _functions_of(each.name, each.function, each.agent):
                _check_findable(name, function, registry)
        if not target or await _may_call(target):
            usable.append(each)
    return usable


async def run_function(
    named: str | BoundTool,
    args: Sequence[Json],
    kwargs: JsonObject,
    *,
    confirmed: bool,
    repeatable: bool | None = None,
) -> Json:
    call = await bind_function(named, args, kwargs, confirmed=confirmed)
    if repeatable is None:
        repeatable = _find(named).spec.is_repeatable
    try:
        return await without_secrets(current_step().invoke(call))
    except Exception as error:
        if repeatable or isinstance(error, EngineError) or not _is_timeout_or_reset(error):
            raise
        message = "{type}: {message}".format_map(describe(error)).rstrip(".")
        raise Interrupted(f"{message}. The call may or may not have taken effect.") from error


def _is_timeout_or_reset(error: BaseException) -> bool:
    """Client libraries wrap time-outs and resets in their own errors, so search all causes."""
    chain = [error]
    for each in chain:
        inner = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        for cause in (each.__cause__, each.__context__, *inner):
            if cause is not None and not any(cause is seen for seen in chain):
                chain.append(cause)
    return any(isinstance(each, TimeoutError | ConnectionResetError) for each in chain)


def schema_is_sufficient(tool: ToolSpec, registry: Registry) -> bool:
    """Whether all arguments that fit the tool's schema fit its function too."""
    target = _tool_function(tool, registry)
    if target is None or target.spec.parameters != tool.parameters:
        return False
    return rich_annotations(target.function).keys() <= {
        "return",
        context_parameter(target.function),
    }


async def bind_function(
    named: str | BoundTool, args: Sequence[Json], kwargs: JsonObject, *, confirmed: bool
) -> Callable[[], Any]:
    """Check a call against the function's own `@tool` spec, whatever a definition declares."""
    target = _find(named)
    name = target.spec.name
    if not await _may_call(target):
        raise Forbidden(
            f"Tenant '{current_step().run.tenant_id}' may not call '{name}'. The server's "
            "operator can allow it in HWE_PYTHON_TENANTS."
        )
    if target.spec.confirm and not confirmed:
        raise Forbidden(f"'{name}' runs only as an agent's tool that has \"confirm\": true.")
    try:
        arguments = model_signature(target.function).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise InvalidInput(f"The arguments do not fit '{name}': {error}.") from None
    validate(target.spec.parameters, arguments)
    types = rich_annotations(target.function)
    try:
        typed = {k: restore(v, types[k]) if k in types else v for k, v in arguments.items()}
    except msgspec.ValidationError as error:
        raise InvalidInput(f"The arguments do not fit '{name}': {error}.") from None
    if hidden := context_parameter(target.function):
        typed[hidden] = ToolContext.current()
    return partial(target.function, **typed)


async def _may_call(target: ToolFunction) -> bool:
    step, grants = current_step(), current_settings().grants
    if grants.is_set:
        return grants.allow(step.run.tenant_id, target.spec.name)
    return is_python_workflow(step.run) or await step.services.may_name_tools()


def _tool_function(tool: ToolSpec, registry: Registry) -> ToolFunction | None:
    if isinstance(tool, BoundTool):
        return tool.target
    return find_function(tool.function, registry) if tool.function else None


def _functions_named(name: str, registry: Registry) -> list[Function]:
    by_path = (
        function
        for each in registry.tools
        for function in registry.tools[each]
        if name == f"{function.__module__}.{getattr(function, '__name__', each)}"
    )
    return registry.tools[name] or registry.agent_tools[name] or list(by_path)


def _functions_of(name: str, function: str | None, agent: Json) -> Iterator[tuple[str, str]]:
    """The name and the `function` of a tool, or of a sub-agent's tools at any depth."""
    if function:
        yield name, function
    for inner in (agent or {}).get("tools") or ():
        yield from _functions_of(inner.get("name"), inner.get("function"), inner.get("agent"))


def _check_findable(name: str, function: str, registry: Registry) -> None:
    if function == _CLOSURE_NAME:
        raise InvalidInput(
            f"Tool '{name}' is a closure that only its own run can call. A sub-agent is another "
            "run, and on Temporal any worker may take a step. Define the tool at the top of a "
            "module. It can tell which run it serves from `current_step().run`."
        )
    if len(_functions_named(function, registry)) > 1:
        raise InvalidInput(
            f"Several functions go by the name '{function}', so it is unclear which one is meant. "
            "Give each tool, or each agent, a name of its own."
        )


def _find(name: str | BoundTool) -> ToolFunction:
    if isinstance(name, BoundTool):
        return name.target
    step = current_step()
    if target := find_function(name, step.engine.registry):
        return target
    _check_findable(step.id.rpartition(":")[0], name, step.engine.registry)
    raise NotFound(
        f"This worker has no function '{name}'. Decorate it with @tool at the top of a module, "
        "and start the worker with `hwe worker --import MODULE`."
    )
