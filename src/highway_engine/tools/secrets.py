"""Secrets are read inside a step, and redacted from whatever a tool returns."""

import re
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any, Self

from highway_engine.core.redaction import (
    Secret,
    known_secrets,
    redact,
    redact_message,
    remember,
    secrets_read,
)
from highway_engine.core.steps import current_step, current_tenant
from highway_engine.core.values import Json, decode, encode

_EXCERPT_LENGTH = 1000
_SECRET = re.compile(r"\{\{\s*secrets\.([^{}\s]+)\s*\}\}")


class TemplateSecrets:
    """The secrets that a tool's templates name."""

    def __init__(self, values: dict[str, str]) -> None:
        self.values = values
        self._secrets = [remember(current_tenant(), value) for value in values.values()]

    @classmethod
    async def load(cls, names: Iterable[str]) -> Self:
        services = current_step().services
        return cls({name: await services.get_secret(name) for name in dict.fromkeys(names)})

    def add(self, value: str) -> None:
        """A secret that was obtained with these, such as an access token."""
        if value:
            self._secrets.append(Secret(value))

    def redact(self, value: Json) -> Json:
        return redact(value, self._secrets)


async def with_secrets(templates: Mapping[str, str]) -> dict[str, str]:
    """These texts, with each `{{secrets.NAME}}` filled in."""
    names = (name for text in templates.values() for name in _SECRET.findall(text))
    values = (await TemplateSecrets.load(names)).values
    return {key: _SECRET.sub(lambda found: values[found[1]], t) for key, t in templates.items()}


async def without_secrets(call: Awaitable[Any]) -> Any:
    """A function's result, without the secrets that it read or may have kept from earlier.

    A short secret that it did not read, such as a user's name, is left: it may match by chance.
    """
    with secrets_read() as secrets:
        result = await call
    secrets += [secret.unmistakable for secret in known_secrets(current_tenant())]
    if not secrets:
        return result
    try:
        value = decode(encode(result))
    except Exception:  # what has no JSON form is never stored
        return result
    return redact(value, secrets)


def excerpt(value: Json) -> str:
    """A value, short enough for an error. It is redacted first, as a cut secret would not match."""
    text = value if isinstance(value, str) else encode(value).decode()
    text = redact_message(text, known_secrets(current_tenant()))
    half = _EXCERPT_LENGTH // 2
    return text if len(text) <= _EXCERPT_LENGTH else f"{text[:half]}…{text[-half:]}"
