"""The `@tool` decorator, and the `function` body, which calls a function that has it.

An `Agent` refers to its functions directly. But a sub-agent's run, and any step on Temporal, gets
its tool as JSON, and must look the function up in the registry by the name in `function`.
"""

import inspect
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, Self, TypeAlias, TypeVar, overload
from uuid import uuid4

import msgspec

from highway_engine.core.codecs import shown_result, storage_codec
from highway_engine.core.errors import (
    EngineError,
    Forbidden,
    Interrupted,
    InvalidInput,
    NotFound,
    describe,
)
from highway_engine.core.flow import Limit, check_limits
from highway_engine.core.grants import is_python_workflow
from highway_engine.core.json_schema import validate
from highway_engine.core.registry import Function, Registry, default_registry, is_importing
from highway_engine.core.steps import current_step, find_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.core.workflows import is_inside_run
from highway_engine.settings import current_settings
from highway_engine.tools.context import ToolContext
from highway_engine.tools.files import with_files_stored
from highway_engine.tools.rules import Approver, ConfirmRule, as_policy
from highway_engine.tools.secrets import without_secrets
from highway_engine.tools.signatures import ToolSignature
from highway_engine.tools.spec import ToolSpec

_Function = TypeVar("_Function", bound=Callable[..., Any])

Confirm: TypeAlias = (
    bool
    | Approver
    | Callable[[dict[str, Any], ToolContext[Any]], bool | Approver | Awaitable[bool | Approver]]
)
"""What Python code may give as `confirm`."""

_OPTIONS = ("confirm", "repeatable", "timeout", "short", "shown", "concurrency", "rate")
_CLOSURE_NAME = "<closure>"
"""In place of the name of a function that no other process could find."""

_declared: dict[int, tuple[ToolSpec, ToolSignature]] = {}
"""What `@tool` said of each living function, by its id. A bound method takes no attribute."""


class ToolFunction(msgspec.Struct, frozen=True):
    function: Function
    spec: ToolSpec
    signature: ToolSignature

    @classmethod
    def of(cls, function: Function) -> Self:
        if declared := _declaration(function):
            return cls(function, *declared)
        raise InvalidInput(f"{function!r} is not a tool. Decorate it with @tool.")


class BoundTool(ToolSpec, frozen=True, dict=True):
    """An agent's tool with its function, which is not a field and so is left out of its JSON."""

    @classmethod
    def of(cls, tool: ToolSpec, function: Function) -> Self:
        bound = cls(**msgspec.structs.asdict(tool))
        vars(bound)["target"] = ToolFunction.of(function)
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
    confirm: Confirm = ...,
    repeatable: bool | None = ...,
    timeout: float | None = ...,
    short: bool = ...,
    shown: bool = ...,
    concurrency: Limit | None = ...,
    rate: Limit | None = ...,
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
    if isinstance(function, classmethod | staticmethod):
        tool(function.__func__, registry=registry, **fields)
        return function
    if not callable(function):
        raise InvalidInput('Write `@tool`, or give options by name, as in `@tool(name="search")`.')
    is_method = _is_unbound_method(function)
    signature = ToolSignature(function, skip=is_method)
    name, is_local = fields.pop("name", None) or _name_of(function), is_method or is_inside_run()
    if isinstance(function, partial | MethodType) and (inherited := _declaration(function)):
        fields = {option: getattr(inherited[0], option) for option in _OPTIONS} | fields
    confirm = fields["confirm"] = as_policy(fields.get("confirm", False), f"confirm of {name}")
    if not isinstance(confirm, bool | ConfirmRule):
        raise InvalidInput(
            f"`confirm` must be True, False, an Approver or a function, not {confirm!r:.80}."
        )
    spec = ToolSpec(name, *signature.describe(), function=name, **fields)
    inputs = spec.parameters.get("properties", ())
    check_limits(f"tool '{name}'", spec.concurrency, spec.rate, inputs)
    is_redefined = not is_local and function in registry.tools[name]
    if id(function) in _declared and spec_of(function) != spec and not is_redefined:
        # The function keeps its first spec, which other agents or registries rely on.
        function = update_wrapper(partial(function), function)
    if not is_local:
        registry.tools.check_module("tool", name, function)
        registry.tools.add(name, function)
    if id(function) not in _declared:
        weakref.finalize(function, _declared.pop, id(function))
    _declared[id(function)] = spec, signature
    return function


def spec_of(function: Function) -> ToolSpec:
    return ToolFunction.of(function).spec


def _declaration(function: Function) -> tuple[ToolSpec, ToolSignature] | None:
    """A tool's bound method, a partial of a tool and a decorated tool are tools too."""
    if id(function) in _declared:
        return _declared[id(function)]
    if isinstance(function, MethodType):
        return _declaration(function.__func__)
    if isinstance(function, partial) and (whole := _declaration(function.func)):
        signature = ToolSignature(function)
        return msgspec.structs.replace(whole[0], parameters=signature.describe()[1]), signature
    return _declaration(function.__wrapped__) if hasattr(function, "__wrapped__") else None


def _is_unbound_method(function: Function) -> bool:
    if isinstance(function, MethodType | partial):
        return False
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    if not owner or owner.endswith("<locals>"):
        return False
    return next(iter(inspect.signature(function).parameters), "") in ("self", "cls")


def _name_of(function: Function) -> str:
    if isinstance(function, partial | MethodType) and (inherited := _declaration(function)):
        return inherited[0].name
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def declare_function(function: Function, agent: str, registry: Registry) -> JsonObject:
    """An agent's function as a tool in JSON, under a name that never means another function."""
    if _is_unbound_method(function):
        raise InvalidInput(f"{function!r} is a method. Give the agent that of an instance.")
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
    return ToolFunction.of(found[0]) if len(found) == 1 else None


async def usable_tools(tools: list[ToolSpec]) -> list[ToolSpec]:
    """The tools that this tenant may call. Raises for one whose function cannot be looked up."""
    usable, registry = [], current_step().engine.registry
    for each in tools:
        target = tool_function(each, registry)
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
    return await with_tool_errors(_result_of(call), repeatable=repeatable)


async def with_tool_errors(work: Awaitable[Json], *, repeatable: bool) -> Json:
    """Await a tool's code. Its errors lose their secrets, and a time-out leaves a call unknown."""
    try:
        return await without_secrets(work)
    except Exception as error:
        if repeatable or isinstance(error, EngineError) or not is_timeout_or_reset(error):
            raise
        message = "{type}: {message}".format_map(describe(error)).rstrip(".")
        raise Interrupted(f"{message}. The call may or may not have taken effect.") from error


async def _result_of(call: Callable[[], Any]) -> Any:
    result = await with_files_stored(await current_step().invoke(call))
    try:
        return shown_result(call, result)
    except Exception:  # the function has run, so its caller reports that its result is lost
        return result


def is_timeout_or_reset(error: BaseException) -> bool:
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
    target = tool_function(tool, registry)
    if target is None or target.spec.parameters != tool.parameters:
        return False
    return not any(storage_codec(each.annotation) for each in target.signature.parameters.values())


def function_problems(tool: ToolSpec, arguments: JsonObject) -> dict[str, str]:
    """What the function's own types refuse in arguments that fit its schema, by name."""
    step = find_step()
    target = tool_function(tool, step.engine.registry if step else default_registry)
    try:
        if target:
            target.signature.load(arguments)
    except InvalidInput as error:
        return dict(error.details)
    except Exception as error:  # a validator may raise anything
        return {"": describe(error)["message"]}
    return {}


async def bind_function(
    named: str | BoundTool, args: Sequence[Json], kwargs: JsonObject, *, confirmed: bool
) -> Callable[[], Any]:
    """Check a call against the function's own `@tool` spec, whatever a definition declares."""
    target = await _find_permitted(named)
    name = target.spec.name
    if target.spec.confirm and not confirmed:
        raise Forbidden(f"'{name}' runs only as an agent's tool that has \"confirm\": true.")
    try:
        arguments = target.signature.name_arguments(args, kwargs)
        validate(target.spec.parameters, arguments, "They")
        return target.signature.bind(target.function, arguments)
    except InvalidInput as error:
        raise InvalidInput(
            f"The arguments do not fit '{name}'. {error}", details=error.details
        ) from None


async def callable_function(tool: ToolSpec) -> ToolFunction | None:
    """The tool's `@tool` function, if that is its body. Raises if it cannot be called here."""
    if not tool.function or tool.function.startswith("tools."):
        return None
    return await _find_permitted(tool if isinstance(tool, BoundTool) else tool.function)


async def _find_permitted(named: str | BoundTool) -> ToolFunction:
    if not await _may_call(target := _find(named)):
        raise Forbidden(
            f"Tenant '{current_step().run.tenant_id}' may not call '{target.spec.name}'. The "
            "server's operator can allow it in HWE_PYTHON_TENANTS."
        )
    return target


async def _may_call(target: ToolFunction) -> bool:
    step, grants = current_step(), current_settings().grants
    if grants.is_set:
        return grants.allow(step.run.tenant_id, target.spec.name)
    return is_python_workflow(step.run) or await step.services.may_name_tools()


def tool_function(tool: ToolSpec, registry: Registry) -> ToolFunction | None:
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
