"""A short digest of a call's input, by which replay recognizes the call.

It is the same in every process: it ignores the order of sets and of keys, and objects' addresses.
"""

import dataclasses
import dis
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from hashlib import blake2b
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import UUID

import msgspec

_SCALARS = (str, int, float, Decimal, date, UUID, Enum, PurePath)
_ADDERS = {"add", "append", "appendleft", "extend", "insert", "setdefault", "update"}
_MUTATORS = _ADDERS | {"clear", "discard", "pop", "popitem", "popleft", "remove", "sort"}


def _encodable(value: Any) -> Any:
    """What is hashed for a non-JSON object: its value or fields, or only the type of a client."""
    if hasattr(type(value), "model_dump"):
        return value.model_dump()
    has_equality = any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
    if has_equality and " at 0x" not in (text := repr(value)):
        return text
    if _is_record(value):
        return {name: field for name, field in vars(value).items() if not name.startswith("_")}
    return type(value).__name__


def _is_record(value: Any) -> bool:
    """Whether it is plain data: it has attributes, and no public methods."""
    members = [item for kind in type(value).__mro__[:-1] for item in vars(kind).items()]
    has_methods = callable(value) or any(
        callable(m) and not name.startswith("_") for name, m in members
    )
    return hasattr(value, "__dict__") and not (has_methods or isinstance(value, ModuleType))


_encode = msgspec.json.Encoder(enc_hook=_encodable, order="sorted").encode


def fingerprint(value: Any, run_id: str = "") -> str:
    """The run's id is left out, so that a log can be replayed in a test that does not know it."""
    try:
        text = _canonical(value)
    except Exception:  # it contains itself, or its own code fails
        text = b""
    return blake2b(text.replace(run_id.encode(), b""), digest_size=8).hexdigest()


def _canonical(value: Any) -> bytes:
    try:
        return _encode(value)
    except (TypeError, UnicodeError):  # keys that are not text, or members with no order
        return _canonical_by_parts(value)


def _canonical_by_parts(value: Any) -> bytes:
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
    """The arguments, and the values bound in a partial, a closure or a callable dataclass.

    Values that a closure or a dataclass may modify are left out. They are its own state rather
    than input, and replay does not restore them.
    """
    if type(function) is FunctionType:
        if "<locals>" not in function.__qualname__:
            return args
        return *_inputs(_closed_over(function), _writes(function.__code__)), *args
    if isinstance(function, partial):
        keywords = [function.keywords] if function.keywords else []
        return with_bound_values(function.func, (*function.args, *args, *keywords))
    owner = function.__self__ if isinstance(function, MethodType) else function
    if dataclasses.is_dataclass(kind := type(owner)):
        return *_inputs(_fields(owner).items(), _writes(kind)), *args
    return args


def _closed_over(function: FunctionType) -> Iterable[tuple[str, Any]]:
    for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        yield "", default
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not yet assigned
            yield name, cell.cell_contents


def _inputs(values: Iterable[tuple[str, Any]], writes: frozenset[str]) -> list[Any]:
    return [
        value
        for name, value in values
        if name not in writes and (isinstance(value, _SCALARS) or (not writes and _is_data(value)))
    ]


def _is_data(value: Any) -> bool:
    kind: type = type(value)
    if dataclasses.is_dataclass(kind) or hasattr(kind, "model_dump"):
        return not _writes(kind)
    containers = dict, list, tuple, set, frozenset, msgspec.Struct
    return isinstance(value, containers) or _is_record(value)


@lru_cache(maxsize=4096)
def _writes(owner: CodeType | type) -> frozenset[str]:
    """The names that code, or a class's methods, assign to, and the mutators that they call."""
    if isinstance(owner, type):
        parts = [
            method.__code__
            for base in owner.__mro__
            if not base.__module__.startswith("pydantic")
            for name, method in vars(base).items()
            if isinstance(method, FunctionType) and (name == "__call__" or name[:2] != "__")
        ]
        return frozenset().union(*map(_writes, parts))
    found = _MUTATORS.intersection(owner.co_names)
    for instruction in dis.get_instructions(owner):
        is_nonlocal = (
            instruction.opname == "STORE_DEREF" and instruction.argval in owner.co_freevars
        )
        if is_nonlocal or instruction.opname in ("STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR"):
            found.add(instruction.argval or "[]")
    return frozenset(found).union(*(_writes(c) for c in owner.co_consts if isinstance(c, CodeType)))
