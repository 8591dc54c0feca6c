"""Preconditions and postconditions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import jsonschema_rs

from highway_engine.core.errors import InvalidInput
from highway_engine.core.hints import did_you_mean
from highway_engine.core.patterns import compiled_size, states_of
from highway_engine.core.values import Json
from highway_engine.definitions import document as model
from highway_engine.definitions.compile.context import Site
from highway_engine.definitions.compile.problems import TaskError
from highway_engine.definitions.language.expressions import Constant, Expression, Names
from highway_engine.definitions.language.meter import spend
from highway_engine.definitions.language.operations import BINARY, as_text, contains, equal
from highway_engine.definitions.limits import MAX_PATTERNS_SIZE

_TYPES: dict[str, tuple[type, ...]] = {
    name: types
    for names, types in (
        ("str string", (str,)),
        ("int integer", (int,)),
        ("float number", (int, float)),
        ("bool boolean", (bool,)),
        ("list array", (list,)),
        ("dict object", (dict,)),
        ("null NoneType", (type(None),)),
    )
    for name in names.split()
}


@dataclass(frozen=True)
class Guard:
    spec: model.Guard
    kind: str
    variable: Expression
    expected: Expression
    test: Callable[[Json], bool] | None
    """None if `expected` has templates."""

    @classmethod
    def compile(cls, spec: model.Guard, kind: str, site: Site) -> Self:
        is_pattern = spec.check == "matches_regex"
        expected = Constant(spec.value) if is_pattern else site.template("value", spec.value)
        test = None
        if isinstance(expected, Constant):
            with site.checking("value"):
                if is_pattern:
                    _count_pattern(as_text(spec.value), site)
                test = _test(spec.check, expected.value)
        return cls(spec, kind, site.condition("variable", spec.variable), expected, test)

    def enforce(self, names: Names) -> None:
        spec = self.spec
        test = self.test or _test(spec.check, self.expected.evaluate(names))
        try:
            value = self.variable.evaluate(names)
            if test(value):
                return
            found = f"{spec.variable} is {as_text(value):.200}"
        except TaskError as error:
            found = str(error).rstrip(".")
        wanted = spec.check if spec.value is None else f"{spec.check} {as_text(spec.value)}"
        detail = f"The {self.kind} '{wanted}' does not hold: {found}."
        raise TaskError(
            f"{spec.message} ({detail})" if spec.message else detail, f"{self.kind}_failed"
        )


def _test(check: str, expected: Json) -> Callable[[Json], bool]:
    match check, expected:
        case "exists", _:
            return lambda value: True
        case "not_null", _:
            return lambda value: value is not None
        case "equals", _:
            return lambda value: equal(value, expected)
        case "not_equals", _:
            return lambda value: not equal(value, expected)
        case "in_set", list():
            return lambda value: contains(expected, value)
        case "in_range", [low, high]:
            return lambda value: BINARY["<="](low, value) and BINARY["<="](value, high)
        case "type_check", str() if expected in _TYPES:
            return lambda value: type(value) in _TYPES[expected]
        case "type_check", _:
            hint = did_you_mean(as_text(expected), _TYPES) or f" Use one of: {', '.join(_TYPES)}."
            raise InvalidInput(f"{expected!r:.80} is not a type.{hint}")
        case "matches_regex", str():
            return _matcher(expected)
    shapes = {"in_set": "a list", "in_range": "[min, max]", "matches_regex": "a pattern"}
    raise InvalidInput(f"The check {check} needs {shapes[check]} as its value.")


def _count_pattern(pattern: str, site: Site) -> None:
    site.unit.patterns_size += compiled_size(pattern)
    if site.unit.patterns_size > MAX_PATTERNS_SIZE:
        raise InvalidInput(
            f"With repetitions spelt out, a definition's patterns may have {MAX_PATTERNS_SIZE:,} "
            "characters in all. Use + or * in place of large counts."
        )


def _matcher(pattern: str) -> Callable[[Json], bool]:
    """Matches in linear time, which Python's `re` would not promise for a tenant's pattern."""
    try:
        options = jsonschema_rs.RegexOptions()
        validator = jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=options)
    except ValueError:
        raise InvalidInput(
            f"{pattern!r:.80} is not a regular expression, or uses look-around or back-references."
        ) from None
    states = states_of(pattern)

    def matches(value: Json) -> bool:
        text = as_text(value).rstrip("\r\n")
        spend(states * len(text))
        return validator.is_valid(text)

    return matches
