"""Removes secrets from text, in each form in which a library or a server may quote them.

A process remembers each secret that it has read, since a client that one step made with it may
quote it in any later step.
"""

import html
import json
import re
import shlex
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any
from urllib.parse import unquote

REDACTED = "[secret]"

_REMEMBERED_CHARACTERS = 2**20  # for each tenant
_SHORT = 6  # a shorter secret could be a part of any word, so it counts only as a whole one
_LONG = 2**14
_UNMISTAKABLE = 12  # shorter text may be in a result by chance

_URL_PASSWORD = re.compile(
    r"""
    ( :(?:\\?/){2} [^\s/:?\#"\[]{0,256} : )
    (?! \d+ [/?\#"',\\] )                       # a port, and any @ lies further on
    ( [^\s/"]+ | (?:(?!:\\?/\\?/)[^\s"@])++ )   # people leave an @ or a / in it unencoded
    (?=@)
    """,
    re.VERBOSE,
)
_PASSWORD_PARAMETER = re.compile(r"""([?&;](?:password|passwd|pwd)=)[^\s&;"']+""", re.IGNORECASE)
_CREDENTIAL = re.compile(r"(?:https?://[^/]+/|Bearer |Basic )(\S{8,})")
_PLAIN = re.compile(r"[a-z0-9]+")

_ESCAPES: tuple[Callable[[str], str], ...] = (
    str,
    html.escape,
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: text.replace("/", "\\/"),
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'"{text}')[2:-1],  # beside a double quote, a single one is escaped
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
    lambda text: shlex.quote(f" {text}")[2:-1],
)


class Secret:
    def __init__(self, value: str, shortest: int = 1) -> None:
        self.value = value
        self._shortest = shortest

    @cached_property
    def unmistakable(self) -> "Secret":
        """Only its long forms: not a user's name, say, or the path `v1/orders` of a URL."""
        return Secret(self.value, _UNMISTAKABLE)

    @cached_property
    def passwords(self) -> list["Secret"]:
        """The passwords of the URLs in the secret. Many are ordinary words, such as `postgres`."""
        found = [password for _, password in _URL_PASSWORD.findall(self.value)]
        return [Secret(password) for password in {*found, *map(unquote, found)}]

    @cached_property
    def forms(self) -> dict[str, str]:
        """Each escaped form, with its longest part that no encoding changes, for a fast search."""
        whole = self.value.strip()
        forms = {self.value, whole, *_CREDENTIAL.findall(whole)[:1]}
        forms |= {word.value for word in self.passwords if len(word.value) >= _UNMISTAKABLE}
        for _ in range(2 if len(whole) < _LONG else 1):  # one error's text is often in another
            forms = {escape(form) for form in forms for escape in _ESCAPES}
        forms.add(b64encode(self.value.encode()).decode().rstrip("="))
        return {
            form: max(_PLAIN.findall(form.lower()), key=len, default="")
            for form in forms
            if len(form.strip()) >= self._shortest
        }


_known: dict[str, dict[str, Secret]] = {}
_read: ContextVar[list[Secret] | None] = ContextVar("secrets_read", default=None)


def remember(tenant_id: str, value: str) -> Secret:
    known = _known.setdefault(tenant_id, {})
    secret = known.pop(value, None)
    if secret is None:
        secret, size = Secret(value), len(value) + sum(map(len, known))
        while known and size > _REMEMBERED_CHARACTERS:
            size -= len(known.pop(next(iter(known))).value)
    known[value] = secret
    if (read := _read.get()) is not None:
        read.append(secret)
    return secret


def known_secrets(*tenant_ids: str) -> list[Secret]:
    """The secrets that this process has read for these tenants, or for all if none is named."""
    tables = [_known.get(tenant_id, {}) for tenant_id in tenant_ids or list(_known)]
    return [secret for table in tables for secret in list(table.values())]


@contextmanager
def secrets_read() -> Iterator[list[Secret]]:
    """Lists the secrets that the code inside reads."""
    read: list[Secret] = []
    entered = _read.set(read)
    try:
        yield read
    finally:
        _read.reset(entered)


def redact(value: Any, secrets: Iterable[Secret]) -> Any:
    """A JSON value without these secrets. If it holds none, the value itself."""
    forms = {form: literal for secret in secrets for form, literal in secret.forms.items()}
    if not forms:
        return value
    text = str(value).lower()
    likely = sorted((form for form in forms if forms[form] in text), key=len, reverse=True)
    if not likely:
        return value
    return _replaced(value, re.compile("|".join(map(_pattern_of, likely)), re.IGNORECASE))


def redact_message(text: str, secrets: Iterable[Secret]) -> str:
    """Redact an error or a log line. This also removes the password of any URL."""
    secrets = [each for secret in secrets for each in (secret, *secret.passwords)]
    text = _URL_PASSWORD.sub(rf"\1{REDACTED}", redact(text, secrets))
    return _PASSWORD_PARAMETER.sub(rf"\1{REDACTED}", text)


def redact_context(value: Any, context: Any) -> Any:
    """A short value of a run's context, such as `gold`, is left: it may be there by chance."""
    return redact(value, [Secret(text, _UNMISTAKABLE) for text in texts_in(context)])


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def _pattern_of(form: str) -> str:
    pattern = "".join(map(_maybe_encoded, form))
    if len(form) >= _SHORT:
        return pattern
    return rf"(?:(?<![a-z0-9])|(?<=%..)){pattern}(?![a-z0-9])"


def _maybe_encoded(character: str) -> str:
    """Each library percent-encodes a different set of characters, and some do it twice."""
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    return f"(?:{encoded}|{'[ +]' if character == ' ' else re.escape(character)})"


def _replaced(value: Any, pattern: re.Pattern[str]) -> Any:
    if isinstance(value, str):
        return pattern.sub(REDACTED, value)
    if isinstance(value, dict):
        return {_replaced(key, pattern): _replaced(item, pattern) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, pattern) for item in value]
    return REDACTED if type(value) in (int, float) and pattern.fullmatch(str(value)) else value
