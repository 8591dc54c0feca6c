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
from highway_engine.runtimes.temporal.wire import Invocation

_ANY = inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)


def pack(call: StepCall) -> Invocation:
    """A call that cannot travel becomes one that fails with the reason."""
    shown = msgspec.Raw(msgspec.json.encode(call.started(1, "").read(StepStarted).input))
    is_private = call.input is not call.args
    try:
        if dataclasses.is_dataclass(kind := type(call.function)):
            args, fields = msgspec.Raw(_encode_args(call)), msgspec.Raw(encode(call.function))
            return Invocation(_name_of(kind), args, shown, is_private=True, fields=fields)
        return Invocation(
            _name_of(call.function), msgspec.Raw(_encode_args(call)), shown, is_private
        )
    except EngineError as error:
        reason = f"Step '{call.name}' cannot run on Temporal. {error}"
        return Invocation(_name_of(_refuse), msgspec.Raw(encode([reason])), shown, is_private)


def function_of(invocation: Invocation) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = resolve_name(invocation.function)
    except (AttributeError, ImportError):
        # A deploy has moved it. Only the workflow, on the new code, knows its new name.
        missing = f"This worker has no function {invocation.function}."
        raise ApplicationError(missing, non_retryable=True) from None
    return function


def unpack(invocation: Invocation, call: StepCall) -> StepCall:
    """The call with its arguments, and a dataclass with its fields."""
    fields = decode(bytes(invocation.fields))
    function = call.function if fields is None else restore(fields, call.function)
    types = rich_annotations(function)
    args = tuple(
        restore(value, types[parameter.name]) if parameter.name in types else value
        for parameter, value in _named(function, decode(bytes(invocation.args)))
    )
    return msgspec.structs.replace(call, function=function, args=args)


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
