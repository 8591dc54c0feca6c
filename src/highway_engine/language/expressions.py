"""The parsed form of an expression. Evaluating one reads values and never parses them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.language.errors import ExpressionError, Unresolved
from highway_engine.language.meter import OPERATION, spend
from highway_engine.language.operations import (
    BINARY,
    SecretRef,
    as_text,
    is_true,
    kind_of,
    metered,
)

MAX_HINTED_NAMES = 1000

Keys = tuple[str | None, ...]
"""A path into a value, as far as it is known at compile time. None is any key or index."""


class Resolver(Protocol):
    def resolve(self, name: str, keys: list[Json]) -> tuple[Json, list[Json]]:
        """The value at the start of a path and the keys still to follow, or Unresolved."""


class Expression(Protocol):
    def evaluate(self, names: Resolver) -> Json: ...


@dataclass(frozen=True, slots=True)
class Constant:
    value: Json

    def evaluate(self, names: Resolver) -> Json:
        return metered(self.value)


@dataclass(frozen=True, slots=True)
class Path:
    source: str
    start: str | Expression
    keys: list[Expression]
    has_default: bool = False
    """Set in the list of a text's reads, if `default()` stands in for a missing value."""

    def evaluate(self, names: Resolver) -> Json:
        value = self.find(names)
        if isinstance(value, SecretRef):
            raise ExpressionError(
                f"'{self.source}' is a secret. It can only go, as it is, into a tool's arguments."
            )
        return value

    def static_keys(self) -> Keys:
        """Its first name, and then its keys."""
        keys = (str(key.value) if isinstance(key, Constant) else None for key in self.keys)
        return str(self.start), *keys

    def find(self, names: Resolver) -> Json | SecretRef:
        spend(OPERATION)
        keys = [key.evaluate(names) for key in self.keys]
        try:
            if isinstance(self.start, str):
                value, keys = names.resolve(self.start, keys)
            else:
                value = self.start.evaluate(names)
            for key in keys:
                value = _member(value, key)
        except Unresolved as error:
            raise Unresolved(f"Cannot resolve '{self.source}': {error}") from None
        return value


@dataclass(frozen=True, slots=True)
class FunctionCall:
    function: Callable[..., Json]
    arguments: list[Expression]

    def evaluate(self, names: Resolver) -> Json:
        spend(OPERATION)
        return self.function(*(argument.evaluate(names) for argument in self.arguments))


@dataclass(frozen=True, slots=True)
class Default:
    value: Expression
    fallback: Expression

    def evaluate(self, names: Resolver) -> Json:
        try:
            value = self.value.evaluate(names)
        except Unresolved:
            value = None
        return self.fallback.evaluate(names) if value is None else value


@dataclass(frozen=True, slots=True)
class _Chain:
    first: Expression
    rest: list[tuple[str, Expression]]
    """Each further operand, after its operator."""


class Logic(_Chain):
    def evaluate(self, names: Resolver) -> Json:
        """`or` stops at the first true operand, and `and` at the first false one."""
        stops_at = self.rest[0][0] == "or"
        for _, operand in [("", self.first), *self.rest]:
            value = operand.evaluate(names)
            if is_true(value) == stops_at:
                break
        return value


class Comparison(_Chain):
    def evaluate(self, names: Resolver) -> bool:
        left = self.first.evaluate(names)
        for symbol, operand in self.rest:
            right = operand.evaluate(names)
            if not BINARY[symbol](left, right):
                return False
            left = right
        return True


class Arithmetic(_Chain):
    def evaluate(self, names: Resolver) -> Json:
        value = self.first.evaluate(names)
        for symbol, operand in self.rest:
            value = BINARY[symbol](value, operand.evaluate(names))
        return value


@dataclass(frozen=True, slots=True)
class StringTemplate:
    """A string with templates: one placeholder between each two literals."""

    literals: list[str]
    placeholders: list[Expression]

    @property
    def is_one_placeholder(self) -> bool:
        return self.literals == ["", ""]

    def evaluate(self, names: Resolver) -> Json:
        if self.is_one_placeholder:
            return metered(self.placeholders[0].evaluate(names))
        return "".join(self.fill(lambda placeholder: as_text(placeholder.evaluate(names))))

    def fill(self, value_of: Callable[[Expression], Json]) -> list[Json]:
        spend(sum(map(len, self.literals)))
        parts = [self.literals[0]]
        for placeholder, literal in zip(self.placeholders, self.literals[1:], strict=True):
            parts += (value_of(placeholder), literal)
        return parts


def hint_among(name: str, known: Collection[str]) -> str:
    """Suggest a similar name. With `default()` misses are common, so the search is metered."""
    if len(known) > MAX_HINTED_NAMES:
        return ""
    spend(OPERATION * len(known))
    return did_you_mean(name, known)


def _member(value: Json, key: Json) -> Json:
    if isinstance(value, dict) and (name := as_text(key)) in value:
        return value[name]
    if isinstance(value, list) and type(key) is int:
        if -len(value) <= key < len(value):
            return value[key]
        raise Unresolved(f"a list of {len(value)} has no item {key}.")
    if key == "length" and isinstance(value, str | list | dict):
        return len(value)
    hint = hint_among(as_text(key), value) if isinstance(value, dict) else ""
    raise Unresolved(f"{kind_of(value)} has no '{as_text(key):.100}'.{hint}")
