"""Values cross every boundary as JSON. `core/codecs` gives them their declared types again."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import GenericAlias, UnionType
from typing import Any, TypeAlias, Union, get_args, get_origin

import msgspec

from highway_engine.core.errors import InvalidInput, LimitExceeded
from highway_engine.core.limits import MAX_VALUE_BYTES

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]
Loader: TypeAlias = Callable[[type, Json], Any]


def _dump_model(value: Any) -> Json:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _dump_anything(value: Any) -> Json:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, by_alias=True, bytes_mode="base64", fallback=_dump_model)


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


def jsonable(value: Any) -> Json:
    """A value as JSON, by its own type. Unlike `encode`, this takes a path, a URL and the like."""
    try:
        return decode(encode(msgspec.to_builtins(value, enc_hook=_dump_anything)))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"The value cannot be stored as JSON: {error}.") from None


def value_at(value: Json, path: str) -> Json:
    """What a path such as `account.id` leads to in nested objects, or None."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_secret(value: Any) -> bool:
    """Whether it is one of Pydantic's secrets, whose JSON is a row of asterisks."""
    return hasattr(type(value), "get_secret_value")


def restore(value: Json, annotation: Any, load_other: Loader | None = None) -> Any:
    """Turn JSON back into a Struct, or another type that msgspec or `load_other` knows."""
    try:
        return msgspec.convert(value, annotation, dec_hook=load_other, str_keys=True)
    except TypeError as error:  # msgspec takes no union of types that share a form in JSON
        kind, parts = get_origin(annotation), get_args(annotation)
        if kind in (Union, UnionType):
            return _restore_one_of(value, annotation, load_other)
        if kind in (list, Sequence):
            return [restore(item, parts[0], load_other) for item in restore(value, list)]
        if kind in (dict, Mapping) and parts[1] is not Any:
            keyed = restore(value, GenericAlias(dict, (parts[0], Any)))
            return {key: restore(item, parts[1], load_other) for key, item in keyed.items()}
        raise InvalidInput(f"{annotation} cannot be rebuilt from JSON. {error}") from None


def _restore_one_of(value: Json, union: Any, load_other: Loader | None) -> Any:
    """Use the member that encodes to the same JSON, or else the only one that fits."""
    fitting = []
    for member in get_args(union):
        with suppress(msgspec.ValidationError, InvalidInput):
            fitting.append(restore(value, member, load_other))
    if not fitting:
        raise InvalidInput(f"The value fits no member of {union}.")
    first, *others = [each for each in fitting if jsonable(each) == value] or fitting
    if any(other != first for other in others):
        raise InvalidInput(
            f"The value fits several members of {union}. Give each a field that tells them "
            'apart, such as `kind: Literal["card"] = "card"`.'
        )
    return first
