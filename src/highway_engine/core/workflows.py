"""The `@workflow` decorator, and a Python workflow as a program that a runtime can execute."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, TypeAlias, TypeVar, overload

from highway_engine.core.codecs import refuse_masked, result_codec, shown_result, storage_codec
from highway_engine.core.codecs.comparison import SECRET_ADVICE
from highway_engine.core.codecs.with_msgspec import MsgspecCodec
from highway_engine.core.context import TYPED_VALUES, Context
from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import NO_FLOW, Debounce, Flow, Limit, checked_flow
from highway_engine.core.limits import check_name
from highway_engine.core.parameters import (
    Parameter,
    as_call,
    by_keyword,
    is_loaded,
    load_keywords,
    parameters_of,
)
from highway_engine.core.registry import Registry, WorkflowFunction, default_registry, is_importing
from highway_engine.core.steps import find_step
from highway_engine.core.values import JsonObject, encode

Program: TypeAlias = Callable[[Context, JsonObject], Awaitable[Any]]
"""What a runtime executes: a Python workflow or a definition, given its context and inputs."""

_Function = TypeVar("_Function", bound=WorkflowFunction)

running_workflow: ContextVar[Context | None] = ContextVar("running_workflow", default=None)


def current_context() -> Context:
    """The `ctx` of the workflow whose code is running, for helpers that are not given it."""
    ctx = running_workflow.get()
    if ctx is None:
        raise InvalidInput(
            "current_context() works only in a workflow's own code. A step has current_step()."
        )
    return ctx


@overload
def workflow(function: _Function, /, *, registry: Registry = ...) -> _Function: ...


@overload
def workflow(
    *,
    queue: str | None = ...,
    concurrency: Limit | None = ...,
    rate: Limit | None = ...,
    debounce: Debounce | None = ...,
    registry: Registry = ...,
) -> Callable[[_Function], _Function]: ...


def workflow(
    function: WorkflowFunction | None = None,
    /,
    *,
    queue: str | None = None,
    concurrency: Limit | None = None,
    rate: Limit | None = None,
    debounce: Debounce | None = None,
    registry: Registry = default_registry,
) -> Any:
    """Register an async function as a workflow under its own name.

    A name that begins with an underscore can be started only as a child, never by a client.
    A workflow that a run defines is not registered, since no worker could find it again.

    Only the workers of `queue` execute its runs. A run starts once `debounce`, `concurrency` and
    `rate` allow it.
    """

    def declare(function: _Function) -> _Function:
        name, is_async = function.__name__, inspect.iscoroutinefunction(function)
        if not is_async:
            raise InvalidInput(f"Workflow '{name}' must be declared with `async def`.")
        register(name, function, registry, Flow(queue, concurrency, rate, debounce))
        return function

    return declare if function is None else declare(function)


def register(
    name: str, function: WorkflowFunction, registry: Registry, flow: Flow = NO_FLOW
) -> None:
    check_name("A workflow's name", name)
    if flow != NO_FLOW:
        flow = _checked_flow(name, function, flow)
    if is_inside_run():
        return
    names = registry.workflow_names
    names.check_module("workflow", name, function)
    names.add(name, function)
    registry.workflows[name] = function if len(names[name]) == 1 else _ambiguous(name, function)
    registry.flows[name] = flow


def _checked_flow(name: str, function: WorkflowFunction, flow: Flow) -> Flow:
    parameters = list(inspect.signature(function).parameters.values())[1:]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    inputs = None if takes_any else [each.name for each in parameters]
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return checked_flow(f"workflow '{name}'", flow, inputs, defaults)


def is_inside_run() -> bool:
    """Whether a workflow or a step is the caller, and not a module that one of them imports."""
    return (running_workflow.get() or find_step()) is not None and not is_importing()


def _ambiguous(name: str, latest: WorkflowFunction) -> WorkflowFunction:
    @wraps(latest)
    async def refuse(ctx: Context, /, **inputs: Any) -> Any:
        if ctx.patched("ambiguous-name"):  # a run that began before the clash goes on
            raise InvalidInput(
                f"Several workflows or agents are named '{name}', so it is unclear which one is "
                "meant. Give each a name of its own."
            )
        return await latest(ctx, **inputs)

    return refuse


def is_public(name: str) -> bool:
    return not name.startswith("_")


@lru_cache(maxsize=1024)
def as_program(function: WorkflowFunction) -> Program:
    """Pass a run's inputs as keyword arguments, in the types that the function declares."""
    parameters, codec = parameters_of(function, skip=1), result_codec(function)

    async def program(ctx: Context, inputs: JsonObject) -> Any:
        args, kwargs = as_call(parameters, _typed_inputs(ctx, parameters, inputs))
        if codec and codec.masks_secret and ctx.patched(TYPED_VALUES):
            raise InvalidInput(
                f"The workflow was not run, since its result, {codec.name}, holds a secret, "
                f"{SECRET_ADVICE}."
            )
        output = await function(ctx, *args, **kwargs)
        if codec and ctx.run.parent_id:
            return codec.dump(output)
        shown = shown_result(function, output) if codec else output
        refuse_masked(output, encode(shown))
        return shown

    return program


def _typed_inputs(ctx: Context, parameters: dict[str, Parameter], inputs: JsonObject) -> JsonObject:
    unchecked = {k: v for k, v in inputs.items() if not is_loaded(by_keyword(parameters, k), v)}
    if not unchecked:
        return inputs
    if ctx.patched(TYPED_VALUES):
        return inputs | load_keywords(parameters, unchecked)
    typed = dict(inputs)  # 0.1.0 began the run, and let pass whatever msgspec did not convert
    for name, value in unchecked.items():
        parameter = by_keyword(parameters, name)
        if parameter and storage_codec(parameter.annotation):
            with suppress(InvalidInput):
                typed[name] = MsgspecCodec(parameter.annotation).load(value)
    return typed
