"""Values cross every boundary as JSON. Type annotations restore dates, models and so on."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, GenericAlias, MethodType, NoneType, UnionType
from typing import Any, TypeAlias, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from highway_engine.core.errors import InvalidInput, LimitExceeded
from highway_engine.core.limits import MAX_VALUE_BYTES

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

_PLAIN_TYPES = (Any, object, str, int, float, bool, NoneType, list, dict)


def _dump_model(value: Any) -> Json:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _load_model(model: Any, value: Json) -> Any:
    return model.model_validate_json(encode(value))


_encoder = msgspec.json.Encoder(enc_hook=_dump_model)
_refuse_nan = json.JSONEncoder(allow_nan=False, check_circular=False).encode
decode: Callable[[bytes | bytearray | str], Json] = msgspec.json.Decoder().decode


def encode(value: Any) -> bytes:
    """The JSON text of a value, or an error if storing would change or lose it."""
    try:
        data = _encoder.encode(value)
        if b"null" in data:  # msgspec writes NaN and infinity as null
            _refuse_nan(msgspec.to_builtins(value, enc_hook=_dump_model))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The value cannot be stored as JSON: {error}.") from None
    if len(data) > MAX_VALUE_BYTES:
        raise LimitExceeded(
            f"A value of {len(data):,} bytes is over the limit of {MAX_VALUE_BYTES:,}. "
            "Store it elsewhere and pass a reference."
        )
    return data


def restore(value: Json, annotation: Any) -> Any:
    """Turn JSON back into the dataclass, Pydantic model or other type that was declared."""
    try:
        return msgspec.convert(value, annotation, dec_hook=_load_model, str_keys=True)
    except TypeError as error:  # msgspec takes no union of types that share a form in JSON
        kind, parts = get_origin(annotation), get_args(annotation)
        if kind in (Union, UnionType):
            return _restore_one_of(value, annotation)
        if kind in (list, Sequence):
            return [restore(item, parts[0]) for item in restore(value, list)]
        if kind in (dict, Mapping) and parts[1] is not Any:
            keyed = restore(value, GenericAlias(dict, (parts[0], Any)))
            return {key: restore(item, parts[1]) for key, item in keyed.items()}
        raise InvalidInput(
            f"{annotation} cannot be rebuilt from JSON. If it holds a union of classes, make it a "
            f"list, a dict or a Pydantic model. {error}"
        ) from None


def _restore_one_of(value: Json, union: Any) -> Any:
    """Use the member that encodes to the same JSON, or else the only one that fits."""
    fitting = []
    for member in get_args(union):
        with suppress(msgspec.ValidationError):
            fitting.append(restore(value, member))
    if not fitting:
        raise InvalidInput(f"The value fits no member of {union}.")
    first, *others = [each for each in fitting if decode(encode(each)) == value] or fitting
    if any(other != first for other in others):
        raise InvalidInput(
            f"The value fits several members of {union}. Give each a field that tells them "
            'apart, such as `kind: Literal["card"] = "card"`.'
        )
    return first


def rich_annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """The annotations of a callable that plain JSON does not satisfy, `return` included."""
    if isinstance(function, (FunctionType, type)):
        return _rich_annotations(function)
    if isinstance(function, partial):
        return rich_annotations(function.func)
    if isinstance(function, MethodType):
        return rich_annotations(function.__func__)
    if hasattr(function, "__wrapped__"):
        return rich_annotations(function.__wrapped__)
    return _rich_annotations(type(function).__call__)  # the object itself may have no hash


@lru_cache(maxsize=4096)
def _rich_annotations(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        hints = get_type_hints(function)
    except (NameError, TypeError):  # a name that exists only for type checkers
        return {}
    return {name: hint for name, hint in hints.items() if _is_rich(hint)}


def _is_rich(hint: Any) -> bool:
    kind = get_origin(hint) or hint
    if kind in (tuple, set, frozenset) or (kind is dict and get_args(hint)[:1] == (int,)):
        return True
    if get_args(hint):
        return any(_is_rich(argument) for argument in get_args(hint))
    return isinstance(kind, type) and kind not in _PLAIN_TYPES and not is_typeddict(kind)
