"""Declares which variable a field is read from, and parses the kinds of value that recur."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import httpx2
import msgspec

T = TypeVar("T")

Parser: TypeAlias = Callable[[str], T]
"""Raises WrongValue. The text has no spaces around it, and is not empty."""


class WrongValue(Exception):
    """Its message completes a sentence that begins with the variable's name and "must"."""


class EnvironmentVariable(NamedTuple):
    name: str
    parse: Parser[Any]
    is_secret: bool = False
    """The value may hold a password or a key, so no message shows it."""


def setting(name: str, parse: Parser[Any], default: Any = None, *, secret: bool = False) -> Any:
    """A dataclass field that is read from the variable `name`."""
    metadata = {"variable": EnvironmentVariable(name, parse, secret)}
    return dataclasses.field(default_factory=lambda: default, repr=not secret, metadata=metadata)


def variables_of(group: type[Any]) -> dict[str, EnvironmentVariable]:
    """The variables of a dataclass, by the names of their fields."""
    return {f.name: f.metadata["variable"] for f in dataclasses.fields(group) if f.metadata}


def variable_names(*groups: type[Any]) -> frozenset[str]:
    return frozenset(variable.name for group in groups for variable in variables_of(group).values())


class Reader:
    """Reads variables and collects what is wrong, so that all of it can be reported at once."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.given = {name: text.strip() for name, text in environment.items() if text.strip()}
        self.problems: list[str] = []

    def fields_of(self, group: type[Any]) -> dict[str, Any]:
        """The values of the fields whose variables are set and valid."""
        values = {field: self.read(variable) for field, variable in variables_of(group).items()}
        return {field: value for field, value in values.items() if value is not None}

    def read(self, variable: EnvironmentVariable) -> Any:
        text = self.given.get(variable.name)
        try:
            return text and variable.parse(text)
        except WrongValue as wrong:
            # Any variable may have been given a URL or a login with a password by mistake.
            is_hidden = variable.is_secret or re.search("://|@", text or "")
            shown = "" if is_hidden else f", not {text!r:.200}"
            self.problems.append(f"{variable.name} must {wrong}{shown}.")
            return None


def converted(kind: Any, description: str) -> Parser[Any]:
    def parse(text: str) -> Any:
        try:
            return msgspec.convert(int(text) if text.isdecimal() else text, kind, strict=False)
        except ValueError:
            raise WrongValue(f"be {description}") from None

    return parse


count = converted(Annotated[int, msgspec.Meta(ge=0)], "a whole number from 0 up")
positive = converted(Annotated[int, msgspec.Meta(gt=0)], "a whole number above 0")


def one_of(choices: Mapping[str, T], description: str = "") -> Parser[T]:
    """One of these words, in any letter case."""
    *others, last = choices

    def parse(text: str) -> T:
        if text.lower() not in choices:
            raise WrongValue(f"be {description or ', '.join(others) + ' or ' + last}")
        return choices[text.lower()]

    return parse


def items(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def pairs(text: str) -> dict[str, str]:
    parts = (item.partition("=") for item in items(text))
    found = {old.strip(): new.strip() for old, _, new in parts}
    if not (all(found) and all(found.values())):
        raise WrongValue("look like OLD=NEW,OLD=NEW")
    return found


def url_with_scheme(text: str, *schemes: str) -> httpx2.URL | None:
    """The URL, if it has one of these schemes, a host, and a possible port."""
    try:
        url = httpx2.URL(text)
        # httpx would percent-encode a space in a host, rather than refuse it.
        has_host = url.host and "%20" not in url.host
    except (httpx2.InvalidURL, UnicodeError):
        return None
    return url if url.scheme in schemes and has_host and 0 <= (url.port or 0) < 2**16 else None
