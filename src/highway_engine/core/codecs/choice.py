"""Chooses the codec for an annotation."""

import dataclasses
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, MethodType, NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    LiteralString,
    Never,
    NewType,
    NoReturn,
    NotRequired,
    Required,
    Self,
    TypeVar,
    Union,
    get_args,
    get_origin,
)
from weakref import WeakKeyDictionary

import msgspec
from typing_extensions import is_typeddict

from highway_engine.core.annotations import UnknownType, parts_of, return_type, underlying
from highway_engine.core.codecs.base import Codec
from highway_engine.core.codecs.with_msgspec import EngineCodec, MsgspecCodec
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, jsonable

_SCALARS = (str, int, float, bool, NoneType)
_SPECIAL_FORMS = (None, ..., Any, object, LiteralString, Never, NoReturn)
_WRAPPERS = (Union, UnionType, Annotated, Required, NotRequired)
_PLAIN = (*_SCALARS, *_SPECIAL_FORMS, *_WRAPPERS, list, abc.Sequence, abc.MutableSequence)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)

_result_codecs: WeakKeyDictionary[Callable[..., Any], Codec | None] = WeakKeyDictionary()


def codec_for(annotation: Any) -> Codec:
    return _cached(_codec, annotation)  # type: ignore[no-any-return]


def storage_codec(annotation: Any) -> Codec | None:
    """None if values of the type are plain JSON, which is stored as it is."""
    return _cached(_storage_codec, annotation)  # type: ignore[no-any-return]


def result_codec(function: Callable[..., Any], result_type: Any = ...) -> Codec | None:
    """The storage codec of `result_type`, or else of what the function is declared to return."""
    if result_type is not ...:
        return storage_codec(result_type)
    if type(function) is not FunctionType:
        declared = getattr(function, "__annotations__", {}).get("return")
        if isinstance(function, MethodType) and declared in (Self, "Self"):
            owner = function.__self__
            return storage_codec(owner if isinstance(owner, type) else type(owner))
        function = underlying(function)
        if not isinstance(function, FunctionType | type):  # a built-in, which declares nothing
            return None
    try:
        return _result_codecs[function]
    except KeyError:
        return _result_codecs.setdefault(function, storage_codec(return_type(function)))


def shown_result(function: Callable[..., Any], value: Any) -> Json:
    """A result for a model or a client, who read its JSON and never turn it back."""
    if (codec := result_codec(function)) and not isinstance(value, abc.Iterator):
        with suppress(InvalidInput):
            return codec.dump(value)
    return value if type(value) in _SCALARS else jsonable(value)


def _cached(choose: Any, annotation: Any) -> Any:
    try:
        hash(annotation)
    except TypeError:  # its metadata can be any object
        return choose.__wrapped__(annotation)
    return choose(annotation, repr(annotation))  # `A | B` equals `B | A`, but their order counts


@lru_cache(maxsize=4096)
def _storage_codec(annotation: Any, _: str = "") -> Codec | None:
    return None if all(map(_is_plain, parts_of(annotation))) else codec_for(annotation)


@lru_cache(maxsize=4096)
def _codec(annotation: Any, _: str = "") -> Codec:
    parts = parts_of(annotation)
    if any(isinstance(part, UnknownType) for part in parts) and _is_all_json(parts):
        return Codec(annotation)
    if _is_engines(annotation):
        return EngineCodec(annotation)
    if any(map(_is_for_msgspec, parts)):
        return MsgspecCodec(annotation)
    from highway_engine.core.codecs.with_pydantic import PydanticCodec

    return PydanticCodec(annotation)


def _is_all_json(parts: list[Any]) -> bool:
    return all(isinstance(part, UnknownType) or _is_plain(part) for part in parts)


def _is_plain(part: Any) -> bool:
    kind, arguments = get_origin(part) or part, get_args(part)
    if kind is Literal:
        return all(type(each) in _SCALARS for each in arguments)
    if any(kind is each for each in _MAPPINGS):
        return not arguments or arguments[0] in (str, Any) or isinstance(arguments[0], TypeVar)
    is_transparent = isinstance(kind, str | TypeVar | NewType) or is_typeddict(kind)
    return is_transparent or any(kind is each for each in _PLAIN)


def _is_engines(annotation: Any) -> bool:
    """Whether it is one of the engine's Structs, or a union or a container of nothing else."""
    kind = get_origin(annotation) or annotation
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return kind.__module__.startswith("highway_engine.")
    rich = [each for each in get_args(annotation) if not all(map(_is_plain, parts_of(each)))]
    return kind is not Literal and bool(rich) and all(map(_is_engines, rich))


def _is_built(field: dataclasses.Field[Any], kind: type) -> bool:
    """Pydantic skips a field with `init=False`, which suits one that `__post_init__` derives."""
    has_default = not (field.default is field.default_factory is dataclasses.MISSING)
    return field.init or (hasattr(kind, "__post_init__") and not has_default)


def _is_for_msgspec(part: Any) -> bool:
    kind = get_origin(part) or part
    if not isinstance(kind, type):
        return isinstance(part, msgspec.Meta)
    if dataclasses.is_dataclass(kind) and not hasattr(kind, "__pydantic_fields__"):
        return not all(_is_built(field, kind) for field in dataclasses.fields(kind))
    is_known = issubclass(kind, msgspec.Struct | msgspec.Raw | bytearray)
    return is_known or hasattr(kind, "__attrs_attrs__")
