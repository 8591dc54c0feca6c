"""A step's `result_type` as JSON, from which another worker finds the same type."""

from contextlib import suppress
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from highway_engine.core.errors import InvalidInput
from highway_engine.core.registry import find_by_name
from highway_engine.core.values import Json


def pack(annotation: Any) -> Json:
    """A class is `module:name`, `list[int]` is `["builtins:list", "builtins:int"]`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if generic := getattr(annotation, "__pydantic_generic_metadata__", None):
        origin, arguments = generic["origin"], generic["args"]
    if annotation is None or annotation is NoneType:
        return {"value": None}
    if annotation is ...:
        return "builtins:Ellipsis"
    if origin is Annotated:
        return _pack_annotated(*arguments)
    if origin is Literal:
        return [_name_of(Literal), *map(_pack_literal, arguments)]
    if origin and arguments:
        return [_name_of(Union if origin is UnionType else origin), *map(pack, arguments)]
    return _name_of(origin or annotation)


def unpack(packed: Json) -> Any:
    if isinstance(packed, list):
        origin, *arguments = map(unpack, packed)
        return origin[tuple(arguments)]
    return find_by_name(packed) if isinstance(packed, str) else packed["value"]


def _pack_annotated(kind: Any, *metadata: Any) -> Json:
    """Constraints stay behind: the workflow checks them when it reads the result."""
    if any(hasattr(each, "__get_pydantic_core_schema__") for each in metadata):
        raise InvalidInput(
            "Its `result_type` has a validator or serializer in `Annotated`, which no other worker "
            "can find. Make it the return annotation of the step's function."
        )
    return pack(kind)


def _pack_literal(value: Any) -> Json:
    return f"{_name_of(type(value))}.{value.name}" if isinstance(value, Enum) else {"value": value}


def _name_of(kind: Any) -> str:
    with suppress(AttributeError, ImportError, ValueError):
        name = f"{kind.__module__}:{getattr(kind, '__qualname__', kind.__name__)}"
        if find_by_name(name) is kind:
            return name
    raise InvalidInput(
        f"Another worker must be able to find its `result_type` by name. Define {kind} at the top "
        "of a module."
    )
