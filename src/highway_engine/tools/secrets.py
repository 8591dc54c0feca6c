"""Secrets are read inside a step, and taken out again of whatever the step hands back."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Iterable
from contextvars import ContextVar
from types import TracebackType
from typing import Self
from urllib.parse import quote, quote_plus

from highway_engine.core.errors import EngineError
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, encode

REDACTED = "[secret]"

_EXCERPT_LENGTH = 1000
_in_use: ContextVar["Secrets | None"] = ContextVar("secrets", default=None)


class Secrets:
    """Some of a tenant's secrets. As a context manager, it keeps them out of errors."""

    def __init__(self, values: dict[str, str]) -> None:
        self.values = values
        forms = {form for value in values.values() for form in _spellings(value) if form}
        longest_first = sorted(forms, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)), re.IGNORECASE)
        self._is_empty = not forms

    @classmethod
    async def load(cls, names: Iterable[str]) -> Self:
        services = current_step().services
        return cls({name: await services.get_secret(name) for name in dict.fromkeys(names)})

    def redact(self, value: Json) -> Json:
        if self._is_empty:
            return value
        if isinstance(value, str):
            return self._pattern.sub(REDACTED, value)
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        if type(value) in (int, float) and self._pattern.fullmatch(str(value)):
            return REDACTED
        return value

    def __enter__(self) -> Self:
        self._entered = _in_use.set(self)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        _in_use.reset(self._entered)
        if not isinstance(error, Exception) or self._is_empty:
            return
        message = self.redact(str(error))
        if not isinstance(error, EngineError):
            raise RuntimeError(f"{type(error).__name__}: {message}") from None
        error.args = (message,)
        error.details = self.redact(error.details)
        error.__cause__ = error.__context__ = None


def excerpt(value: Json) -> str:
    """A value, short enough for an error. Secrets go first, as half of one would be missed."""
    if secrets := _in_use.get():
        value = secrets.redact(value)
    text = value if isinstance(value, str) else encode(value).decode()
    half = _EXCERPT_LENGTH // 2
    return text if len(text) <= _EXCERPT_LENGTH else f"{text[:half]}…{text[-half:]}"


def _spellings(secret: str) -> set[str]:
    """The forms in which a server is likely to echo a value."""
    core = re.fullmatch(r"(?:https?://[^/]+/|Bearer |Basic )(\S{8,})", secret.strip())
    return {
        core[1] if core else secret,
        json.dumps(secret)[1:-1],
        secret,
        secret.strip(),
        quote(secret),
        quote(secret, safe=""),
        quote_plus(secret),
        html.escape(secret),
        encode(secret).decode()[1:-1],
        b64encode(secret.encode()).decode().rstrip("="),
    }
