"""Says how a value has changed on its way through JSON. `==` misses some changes."""

import dataclasses
from collections import deque
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import is_secret

_JSON_SCALARS = (str, int, float, bool)
_JSON_TYPES = (*_JSON_SCALARS, list, dict)
_PLAIN = frozenset({*_JSON_SCALARS, type(None)})
_SEQUENCES = (list, tuple, deque)

SECRET_ADVICE = "which the log must not hold. Read a secret inside the step that uses it"


def difference(
    sent: Any, back: Any, *, has_untyped: bool = False, may_convert: bool = False
) -> str | None:
    """The first difference, in words that quote no value.

    With `has_untyped`, the type has parts such as `Any`, where a value may become its JSON form.
    With `may_convert`, plain data may become a richer type, as a dict that is given for a model.
    """
    pending = [(sent, back, "it")]
    while pending:
        sent, back, path = pending.pop()
        kinds = type(sent), type(back)
        if is_secret(sent) and sent != back:
            return f"{path} is a secret, {SECRET_ADVICE}"
        if has_untyped and kinds[0] not in _JSON_TYPES and kinds[1] in _JSON_TYPES:
            continue
        if may_convert and kinds[0] in (*_JSON_TYPES, tuple, set) and kinds[0] is not kinds[1]:
            continue
        before, after = _members(sent), _members(back)
        if before is None or after is None:
            if _is_equal(sent, back):
                continue
        elif _is_same_kind(sent, back) and len(before) == len(after):
            if not (has_untyped or may_convert or before.keys() == after.keys()):
                return f"the keys of {path} would come back changed"
            if before.keys() != after.keys():  # they have changed type, and kept their order
                after = dict(zip(before, after.values(), strict=True))
            for key, item in before.items():  # most are plain and unchanged, and need no path
                if not (type(item) is type(after[key]) in _PLAIN and item == after[key]):
                    pending.append((item, after[key], _join(path, key)))
            continue
        if kinds[0] is kinds[1]:
            return f"{path} would come back changed"
        return f"{path} is of type {kinds[0].__name__}, and would come back as {kinds[1].__name__}"
    return None


def refuse_masked(value: Any, text: bytes) -> None:
    """Refuse a value whose JSON text has asterisks in place of a secret."""
    if b'"**********"' not in text:
        return
    pending, seen = [value], set()
    while pending:
        if is_secret(part := pending.pop()):
            raise InvalidInput(f"The value holds a secret, {SECRET_ADVICE}.")
        if type(part) not in _JSON_SCALARS and id(part) not in seen:
            seen.add(id(part))
            pending += (_members(part) or {}).values()


def _members(value: Any) -> Mapping[Any, Any] | None:
    kind = type(value)
    if isinstance(value, _SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(kind, "model_fields"):
        return {name: getattr(value, name, None) for name in kind.model_fields} | (
            value.model_extra or {}
        )
    if dataclasses.is_dataclass(kind):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(kind)}
    if hasattr(kind, "__attrs_attrs__"):
        return {each.name: getattr(value, each.name) for each in kind.__attrs_attrs__}
    return None


def _is_same_kind(sent: Any, back: Any) -> bool:
    """A declared container takes its kin: a `dict` may be given a `defaultdict`."""
    if type(sent) is type(back):
        return True
    if any(isinstance(sent, kin) and isinstance(back, kin) for kin in (Mapping, _SEQUENCES)):
        return True
    return _generic_class(sent) is _generic_class(back)


def _generic_class(value: Any) -> type:
    """Pydantic makes `Page[int]` a class of its own, but a `Page(...)` is as good."""
    origin = getattr(value, "__pydantic_generic_metadata__", {}).get("origin")
    return origin or type(value)


def _is_equal(sent: Any, back: Any) -> bool:
    if isinstance(sent, datetime) and isinstance(back, datetime):
        return sent.isoformat() == back.isoformat()  # `==` fails in the hour that a zone repeats
    return bool(sent == back) or (sent != sent and back != back) or _has_same_state(sent, back)


def _has_same_state(sent: Any, back: Any) -> bool:
    """For a class that has a Pydantic schema, but no `==`."""
    compares_identity = all("__eq__" not in vars(kind) for kind in type(sent).__mro__[:-1])
    is_same_type = compares_identity and type(sent) is type(back)
    return is_same_type and getattr(sent, "__dict__", None) == getattr(back, "__dict__", None)


def _join(path: str, key: Any) -> str:
    return f"`{key}`" if path == "it" else f"{path[:-1]}.{key}`"
