"""Turns what a client sent into a declared type, or says what is wrong with it."""

import codecs
import re
from typing import Any, TypeVar

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import MAX_NESTING
from highway_engine.core.runs import is_uuid
from highway_engine.core.values import Json, decode

T = TypeVar("T")

_TOO_DEEP = f"The JSON nests deeper than the limit of {MAX_NESTING} levels."
_LONE_SURROGATE = re.compile(rb"(?i)\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..")


def parse_json(data: bytes) -> Json:
    """An empty body is an empty object."""
    try:
        value = decode(data.removeprefix(codecs.BOM_UTF8) or b"{}")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _not_json(error) from None
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    if data.count(b"[") + data.count(b"{") > MAX_NESTING and _nests_too_deep(value):
        raise InvalidInput(_TOO_DEEP)
    return value


def decode_json(data: bytes | msgspec.Raw, declared: type[T], what: str) -> T:
    """As `parse_json` and `convert`, but what `declared` leaves out or raw is only skipped over."""
    try:
        return msgspec.json.decode(data, type=declared)
    except msgspec.ValidationError as error:
        raise _wrong(what, error) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _not_json(error) from None
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None


def decode_chat_request(data: bytes, declared: type[T]) -> T:
    """Text that a page has cut within an emoji comes again with each request, so it is mended."""
    try:
        return decode_json(data, declared, "The body")
    except InvalidInput:
        data = data.replace(rb"\\", rb"\u005c")  # so that each backslash begins an escape
        return decode_json(_LONE_SURROGATE.sub(rb"\\ufffd", data), declared, "The body")


def convert(value: Json, declared: Any, what: str, *, strict: bool = True) -> Any:
    try:
        return msgspec.convert(value, declared, strict=strict)
    except msgspec.ValidationError as error:
        raise _wrong(what, error) from None


def check_id(what: str, text: str) -> str:
    if not is_uuid(text):
        raise InvalidInput(f"{what} must be a UUID, not {text!r:.80}.")
    return text.lower()


def _wrong(what: str, error: Exception) -> InvalidInput:
    return InvalidInput(f"{what} is wrong: {error}.".replace("`$.", "`"))


def _not_json(error: Exception) -> InvalidInput:
    return InvalidInput(f"The body is not valid JSON in UTF-8: {error}.")


def _nests_too_deep(value: Json) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
