"""Turns what a client sent into a declared type, or says what is wrong with it."""

import codecs
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request

from highway_engine.core.errors import EngineError, InvalidInput
from highway_engine.core.limits import MAX_BODY_BYTES, MAX_NESTING
from highway_engine.core.values import Json, decode

_TOO_DEEP = f"The JSON nests deeper than the limit of {MAX_NESTING} levels."


class BodyTooLarge(EngineError):
    code = "body_too_large"

    def __init__(self) -> None:
        super().__init__(f"The request's body is over the limit of {MAX_BODY_BYTES:,} bytes.")


async def read_bytes(request: Request) -> bytes:
    chunks, size = [], 0
    while (message := await request.receive())["type"] == "http.request":
        chunks.append(chunk := message.get("body", b""))
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise BodyTooLarge
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect


def parse_json(data: bytes) -> Json:
    """An empty body is an empty object."""
    try:
        value = decode(data.removeprefix(codecs.BOM_UTF8) or b"{}")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"The body is not valid JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    if data.count(b"[") + data.count(b"{") > MAX_NESTING and _nests_too_deep(value):
        raise InvalidInput(_TOO_DEEP)
    return value


def convert(value: Json, declared: Any, what: str, *, strict: bool = True) -> Any:
    try:
        return msgspec.convert(value, declared, strict=strict)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{what} is wrong: {error}.".replace("`$.", "`")) from None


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
