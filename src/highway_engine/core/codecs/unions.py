"""Finds the unions whose members cannot be told apart once they are JSON."""

from collections import abc, deque
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from itertools import permutations
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

from typing_extensions import is_typeddict

from highway_engine.core.annotations import fields_of

_WRITTEN_AS_TEXT = (bytes, date, time, timedelta, Decimal, PurePath, UUID, IPv4Address, IPv6Address)
_ARRAYS = (list, tuple, set, frozenset, deque)


def ambiguity(parts: list[Any]) -> str | None:
    for union in parts:
        if get_origin(union) in (Union, UnionType):
            for one, other in permutations(map(_bare, get_args(union)), 2):
                if _hides(one, other):
                    return (
                        f"in {union}, {_name(one)} and {_name(other)} look alike as JSON. Use one "
                        "of them, or classes with a field that tells them apart, such as "
                        '`kind: Literal["card"] = "card"`'
                    )
    return None


def _hides(one: Any, other: Any) -> bool:
    """Whether the JSON of any `other` could as well be that of a `one`."""
    first, second = get_origin(one) or one, get_origin(other) or other
    if not (isinstance(first, type) and isinstance(second, type)):
        return False
    if first is second:
        return first in (*_ARRAYS, dict) and any(map(_hides, get_args(one), get_args(other)))
    if issubclass(second, Enum):
        written = str if issubclass(first, PurePath) else first
        return any(type(member.value) is written for member in second)
    if first is str or issubclass(first, PurePath):
        is_url = second.__module__ == "pydantic.networks"
        return is_url or issubclass(second, _WRITTEN_AS_TEXT)
    if first in _ARRAYS:
        return issubclass(second, _ARRAYS)
    if is_typeddict(first) and is_typeddict(second):
        return False
    if first in (dict, abc.Mapping):
        return bool(_fields(second)) and not (is_typeddict(second) or issubclass(second, tuple))
    fields = _fields(first)
    is_tagged = any(get_origin(_bare(each)) is Literal for each in fields.values())
    has_tag = getattr(getattr(first, "__struct_config__", None), "tag", None) is not None
    return bool(fields) and fields == _fields(second) and not (is_tagged or has_tag)


def _fields(kind: type) -> dict[str, Any]:
    if hasattr(kind, "model_fields"):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return fields_of(kind)


def _bare(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        return _bare(get_args(annotation)[0])
    return _bare(annotation.__supertype__) if hasattr(annotation, "__supertype__") else annotation


def _name(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)
