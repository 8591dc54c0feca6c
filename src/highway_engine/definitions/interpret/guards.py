"""Preconditions and postconditions."""

from collections.abc import Callable
from dataclasses import dataclass

import jsonschema_rs

from highway_engine.core.errors import InvalidInput
from highway_engine.core.regex_cost import states_of
from highway_engine.core.suggestions import did_you_mean
from highway_engine.core.values import Json
from highway_engine.definitions import document
from highway_engine.language.errors import TaskError
from highway_engine.language.expressions import Expression, Resolver
from highway_engine.language.meter import spend
from highway_engine.language.operations import BINARY, as_text, contains, equal

_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("str", "string"), (str,)),
    **dict.fromkeys(("int", "integer"), (int,)),
    **dict.fromkeys(("float", "number"), (int, float)),
    **dict.fromkeys(("bool", "boolean"), (bool,)),
    **dict.fromkeys(("list", "array"), (list,)),
    **dict.fromkeys(("dict", "object"), (dict,)),
    **dict.fromkeys(("null", "NoneType"), (type(None),)),
}


@dataclass(frozen=True)
class CompiledGuard:
    spec: document.Guard
    kind: str
    variable: Expression
    expected: Expression
    test: Callable[[Json], bool] | None
    """None if `expected` has templates."""

    def enforce(self, names: Resolver) -> None:
        spec = self.spec
        test = self.test or guard_test(spec.check, self.expected.evaluate(names))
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


def guard_test(check: str, expected: Json) -> Callable[[Json], bool]:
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
