"""A step may run on another worker, so its function travels by name and its arguments as JSON."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import Any

import msgspec
from temporalio.exceptions import ApplicationError

from highway_engine.core.codecs import codec_for, storage_codec
from highway_engine.core.codecs.comparison import difference
from highway_engine.core.errors import EngineError, InvalidInput
from highway_engine.core.events import StepStarted
from highway_engine.core.parameters import Parameter, by_keyword, dump_argument, parameters_of
from highway_engine.core.registry import find_by_name, qualified_name
from highway_engine.core.steps import StepCall
from highway_engine.core.values import Json, decode, encode
from highway_engine.runtimes.temporal import annotations, variables
from highway_engine.runtimes.temporal.wire import Invocation

ENGINE_CALLS_VERSION = 1
"""Raise this when one of the engine's own step functions changes its parameters. 0.1.0 had 0."""

_ENGINE = "highway_engine."


def pack(call: StepCall) -> Invocation:
    """A call that cannot be serialized becomes one that fails with the reason."""
    shown = msgspec.Raw(msgspec.json.encode(call.started(1, "").read(StepStarted).input))
    try:
        invocation = _pack_function(call.function, call.args, {})
        if call.result_type is not ...:
            invocation.result_type = annotations.pack(call.result_type)
    except EngineError as error:
        reason = f"Step '{call.name}' cannot run on Temporal. {error}"
        invocation = _pack_function(_refuse, (reason,), {})
    invocation.shown, invocation.variables = shown, variables.pack(call.context)
    invocation.is_private |= call.input is not call.args or bool(invocation.variables)
    return invocation


def function_of(invocation: Invocation) -> Callable[..., Any]:
    """Fails the activity if a deploy has moved the function, or changed one of the engine's own.

    The workflow then packs the call again, as its new code makes it, and sends that.
    """
    is_engines = invocation.function.startswith(_ENGINE)
    if invocation.version == ENGINE_CALLS_VERSION or not is_engines:
        with suppress(AttributeError, ImportError):
            function: Callable[..., Any] = find_by_name(invocation.function)
            return function
    raise ApplicationError(
        f"This worker has no function {invocation.function} that takes this call.",
        non_retryable=True,
    )


def unpack(invocation: Invocation, call: StepCall) -> StepCall:
    """Restore the call's arguments, and its function's fields if that is a dataclass."""
    function, fields = call.function, decode(bytes(invocation.fields))
    parameters = _parameters(function, is_instance=fields is not None)
    if fields is not None:
        function = codec_for(function).load(fields)
    args = tuple(_load(*each) for each in _named(parameters, decode(bytes(invocation.args))))
    if keywords := decode(bytes(invocation.keywords)):
        loaded = {name: _load(by_keyword(parameters, name), v) for name, v in keywords.items()}
        function = partial(function, **loaded)
    return msgspec.structs.replace(
        call,
        function=function,
        args=args,
        context=variables.unpack(invocation.variables),
        result_type=annotations.unpack(invocation.result_type) if invocation.result_type else ...,
    )


def _pack_function(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Invocation:
    if isinstance(function, partial):
        inner = _pack_function(function.func, (*function.args, *args), function.keywords | keywords)
        return msgspec.structs.replace(inner, is_private=True)
    is_instance = dataclasses.is_dataclass(type(function))
    named: Any = type(function) if is_instance else function
    name, parameters = _name_of(named), _parameters(named, is_instance=is_instance)
    dump = _as_it_is if name.startswith(_ENGINE) else _dump
    dumped = [dump(each, each.name if each else "", v) for each, v in _named(parameters, args)]
    by_name = {k: dump(by_keyword(parameters, k), k, value) for k, value in keywords.items()}
    return Invocation(
        name,
        msgspec.Raw(encode(dumped)),
        shown=msgspec.Raw(b"null"),
        is_private=is_instance,
        fields=msgspec.Raw(encode(codec_for(named).dump(function) if is_instance else None)),
        version=ENGINE_CALLS_VERSION,
        keywords=msgspec.Raw(encode(by_name or None)),
    )


async def _refuse(reason: str) -> None:
    raise InvalidInput(reason)


def _name_of(function: Any) -> str:
    with suppress(AttributeError, ImportError, ValueError):
        name = qualified_name(function)
        if find_by_name(name) == function:
            return name
    raise InvalidInput(
        "Another worker must be able to find its function by name, which rules out closures, "
        "lambdas and bound methods. Use a module-level function, and pass it arguments."
    )


def _dump(parameter: Parameter | None, name: str, value: Any) -> Json:
    """Natively the function gets the very object, so here it must get an equal one."""
    dumped = dump_argument(parameter, name, value)
    if dumped is value and (arrives := decode(encode(value))) != value:
        if parameter and parameter.annotation is not Any and not difference(value, arrives):
            return dumped  # such as a tuple for a list
        raise InvalidInput(
            f"Its argument '{name}' travels as JSON, and would not arrive as the "
            f"{type(value).__name__} that it is. Annotate the parameter with its type."
        )
    return dumped


def _as_it_is(parameter: Parameter | None, name: str, value: Any) -> Any:
    return value


def _load(parameter: Parameter | None, value: Json) -> Any:
    if parameter is None or value is parameter.default is None:
        return value
    codec = storage_codec(parameter.annotation)
    return codec.load(value) if codec else value


def _named(
    parameters: dict[str, Parameter], args: Iterable[Any]
) -> Iterator[tuple[Parameter | None, Any]]:
    fixed = [each for each in parameters.values() if each.kind < each.VAR_POSITIONAL]
    rest = next((each for each in parameters.values() if each.kind is each.VAR_POSITIONAL), None)
    return zip(chain(fixed, repeat(rest)), args, strict=False)


@lru_cache(maxsize=4096)
def _parameters(named: Any, *, is_instance: bool) -> dict[str, Parameter]:
    return parameters_of(named.__call__, skip=1) if is_instance else parameters_of(named)
