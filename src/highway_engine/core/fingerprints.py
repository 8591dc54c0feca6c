"""A short digest of a call's input, by which replay knows the call again.

It is the same in every process: it ignores the order of sets and of keys, and objects' addresses.
"""

import dataclasses
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import partial
from hashlib import blake2b
from types import FunctionType, MethodType
from typing import Any
from uuid import UUID

import msgspec

_SCALARS = (str, int, float, Decimal, date, UUID, Enum)


def _stand_in(value: Any) -> Any:
    """A value such as a path counts. A thing such as a client, which has no `==`, is its type."""
    if hasattr(type(value), "model_dump"):
        return value.model_dump()
    has_equality = any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
    if has_equality and " at 0x" not in (text := repr(value)):
        return text
    return type(value).__name__


_encode = msgspec.json.Encoder(enc_hook=_stand_in, order="sorted").encode


def fingerprint(value: Any, *run_ids: str) -> str:
    """The runs' ids are left out, since a fork replays its original's calls under a new one."""
    try:
        text = _canonical(value)
    except Exception:  # it contains itself, or its own code fails
        text = b""
    for run_id in run_ids:
        text = text.replace(run_id.encode(), b"")
    return blake2b(text, digest_size=8).hexdigest()


def _canonical(value: Any) -> bytes:
    with suppress(TypeError, UnicodeError):  # keys that are not text, or members with no order
        return _encode(value)
    if isinstance(value, str):
        return ascii(value).encode()
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(_canonical, value))
    members = value if isinstance(value, set | frozenset) else _fields(value).items()
    return b"{%b}" % b",".join(sorted(map(_canonical, members)))


def _fields(value: Any) -> dict[Any, Any]:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value)


def with_bound_values(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments, and those that a partial, a closure or a dataclass brings along.

    Of the last two only scalars count, since their lists and dicts may be the step's own state.
    """
    if type(function) is FunctionType:
        if "<locals>" not in function.__qualname__:
            return args
        return *_scalars(_closed_over(function)), *args
    if isinstance(function, partial):
        keywords = [function.keywords] if function.keywords else []
        return with_bound_values(function.func, (*function.args, *args, *keywords))
    owner = function.__self__ if isinstance(function, MethodType) else function
    if dataclasses.is_dataclass(type(owner)):
        return *_scalars(_fields(owner).values()), *args
    return args


def _closed_over(function: FunctionType) -> Iterable[Any]:
    yield from function.__defaults__ or ()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that is not yet assigned
            yield cell.cell_contents


def _scalars(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, _SCALARS)]
