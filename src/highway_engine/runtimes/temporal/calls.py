"""A step may run on another worker, so its function travels by name and its arguments as JSON."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from pkgutil import resolve_name
from typing import Any

import msgspec
from temporalio.exceptions import ApplicationError

from highway_engine.core.errors import EngineError, InvalidInput
from highway_engine.core.events import StepStarted
from highway_engine.core.steps import StepCall
from highway_engine.core.values import decode, encode, restore, rich_annotations
from highway_engine.runtimes.temporal import variables
from highway_engine.runtimes.temporal.wire import Invocation

ENGINE_CALLS_VERSION = 1
"""Raise this when one of the engine's own step functions changes its parameters. 0.1.0 had 0."""

_ANY = inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)


def pack(call: StepCall) -> Invocation:
    """A call that cannot be serialized becomes one that fails with the reason."""
    shown = msgspec.Raw(msgspec.json.encode(call.started(1, "").read(StepStarted).input))
    try:
        if dataclasses.is_dataclass(kind := type(call.function)):
            args, fields = _encode_args(call), encode(call.function)
            name = _name_of(kind)
        else:
            name, args, fields = _name_of(call.function), _encode_args(call), None
    except EngineError as error:
        reason = f"Step '{call.name}' cannot run on Temporal. {error}"
        name, args, fields = _name_of(_refuse), encode([reason]), None
    context = variables.pack(call.context)
    is_private = fields is not None or call.input is not call.args or bool(context)
    packed_fields = msgspec.Raw(fields or b"null")
    return Invocation(
        name, msgspec.Raw(args), shown, is_private, packed_fields, ENGINE_CALLS_VERSION, context
    )


def function_of(invocation: Invocation) -> Callable[..., Any]:
    """Fails the activity if a deploy has moved the function, or changed one of the engine's own.

    The workflow then packs the call again, as its new code makes it, and sends that.
    """
    is_engines = invocation.function.startswith("highway_engine.")
    if invocation.version == ENGINE_CALLS_VERSION or not is_engines:
        with suppress(AttributeError, ImportError):
            function: Callable[..., Any] = resolve_name(invocation.function)
            return function
    raise ApplicationError(
        f"This worker has no function {invocation.function} that takes this call.",
        non_retryable=True,
    )


def unpack(invocation: Invocation, call: StepCall) -> StepCall:
    """Restore the call's arguments, and its function's fields if that is a dataclass."""
    fields = decode(bytes(invocation.fields))
    function = call.function if fields is None else restore(fields, call.function)
    types = rich_annotations(function)
    args = tuple(
        restore(value, types[parameter.name]) if parameter.name in types else value
        for parameter, value in _named(function, decode(bytes(invocation.args)))
    )
    context = variables.unpack(invocation.variables)
    return msgspec.structs.replace(call, function=function, args=args, context=context)


async def _refuse(reason: str) -> None:
    raise InvalidInput(reason)


def _name_of(function: Any) -> str:
    with suppress(AttributeError, ImportError, ValueError):
        name = f"{function.__module__}:{function.__qualname__}"
        if resolve_name(name) == function:
            return name
    raise InvalidInput(
        "Another worker must be able to find its function by name, which rules out closures, "
        "lambdas, partials and bound methods. Use a module-level function, and pass it arguments."
    )


def _encode_args(call: StepCall) -> bytes:
    for parameter, value in _named(call.function, call.args):
        if parameter.annotation is parameter.empty and decode(encode(value)) != value:
            raise InvalidInput(
                f"Its argument '{parameter.name}' travels as JSON, and would not arrive as the "
                f"{type(value).__name__} that it is. Annotate the parameter with its type."
            )
    return encode(call.args)


def _named(
    function: Callable[..., Any], args: Iterable[Any]
) -> Iterator[tuple[inspect.Parameter, Any]]:
    fixed, rest = _positional(function)
    return zip(chain(fixed, repeat(rest)), args, strict=False)


def _positional(function: Callable[..., Any]) -> tuple[list[inspect.Parameter], inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some built-ins have none
        return [], _ANY
    fixed = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return fixed, next((p for p in parameters if p.kind is p.VAR_POSITIONAL), _ANY)
