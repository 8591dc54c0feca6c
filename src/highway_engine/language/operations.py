"""What the operators and functions of the language do to JSON values.

Tools often return numbers as text with a line break after them, so comparisons read numeric text
as a number and ignore a final line break.
"""

import math
import operator
import re
from collections.abc import Callable
from functools import partial

import msgspec

from highway_engine.core.values import Json, decode
from highway_engine.language.errors import ExpressionError
from highway_engine.language.meter import OPERATION, spend

_NUMBER = re.compile(r"-?[0-9]{1,100}(\.[0-9]{1,100})?([eE][+-]?[0-9]{1,2})?")
_LARGEST = 10**100


class SecretRef(msgspec.Struct, frozen=True):
    """Stands for a secret's value, which only a step ever sees."""

    name: str


_KINDS = {
    type(None): "null",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
    SecretRef: "Secret",
}


def kind_of(value: Json) -> str:
    return _KINDS.get(type(value), type(value).__name__)


def _dump(value: Json) -> bytes:
    """These values are JSON already, and need none of `encode`'s checks."""
    try:
        return msgspec.json.encode(value)
    except RecursionError:
        raise ExpressionError("A value nests too deeply.") from None


def as_text(value: Json) -> str:
    text = value if isinstance(value, str) else _dump(value).decode()
    spend(OPERATION + len(text))
    return text


def size_of(value: Json) -> int:
    if isinstance(value, list | dict):
        size = len(_dump(value))
    else:
        size = len(value) if isinstance(value, str) else 0
    spend(OPERATION + size)
    return size


def metered(value: Json) -> Json:
    """Count the size of a value that goes into another, which may hold it many times over."""
    size_of(value)
    return value


def as_number(value: Json) -> float | None:
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    match = _NUMBER.fullmatch(as_text(value).strip())
    if match is None:
        return None
    return float(match[0]) if match.lastindex else int(match[0])


def is_true(value: Json) -> bool:
    if isinstance(value, str):
        return as_text(value).strip().lower() not in ("", "false", "0")
    return bool(value)


def equal(left: Json, right: Json) -> bool:
    if isinstance(right, str) and not isinstance(left, str):
        left, right = right, left
    spend(OPERATION)
    if not isinstance(left, str):
        is_alike = isinstance(left, list | dict) and type(left) is type(right) and right
        return bool((metered(left) if is_alike else left) == right)
    if isinstance(right, str):
        spend(len(left) + len(right))
        return left.rstrip("\r\n") == right.rstrip("\r\n")
    if isinstance(right, bool):
        return as_text(left).strip().lower() == as_text(right)
    return isinstance(right, int | float) and as_number(left) == right


def contains(whole: Json, part: Json) -> bool:
    if isinstance(whole, list):
        return any(equal(item, part) for item in whole)
    if isinstance(whole, dict | str):
        return as_text(part) in (as_text(whole) if isinstance(whole, str) else whole)
    raise ExpressionError(f"Only text, a list or an object contains things, not {kind_of(whole)}.")


def length(value: Json) -> int:
    if not isinstance(value, str | list | dict):
        raise ExpressionError(f"Only text, a list or an object has a length, not {kind_of(value)}.")
    return len(value)


def parse_json(text: Json) -> Json:
    text = as_text(text)
    spend(OPERATION * (text.count("[") + text.count("{")))
    try:
        return decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ExpressionError(f"The text is not JSON: {error}.") from None


def _ordered(compare: Callable[[Json, Json], bool], left: Json, right: Json) -> bool:
    numbers = as_number(left), as_number(right)
    if None not in numbers:
        return compare(*numbers)
    if isinstance(left, str) and isinstance(right, str) and numbers == (None, None):
        return compare(left, right)
    raise ExpressionError(f"Cannot put {kind_of(left)} and {kind_of(right)} in order.")


def _arithmetic(calculate: Callable[[Json, Json], float], left: Json, right: Json) -> float:
    numbers = as_number(left), as_number(right)
    if None in numbers:
        raise ExpressionError(
            f"Arithmetic needs two numbers, not {kind_of(left)} and {kind_of(right)}."
        )
    try:
        result = calculate(*numbers)
    except ZeroDivisionError:
        raise ExpressionError("Cannot divide by zero.") from None
    except OverflowError:
        result = math.inf
    if abs(result) > _LARGEST:
        raise ExpressionError("The result is larger than 1e100.")
    return result


BINARY: dict[str, Callable[[Json, Json], Json]] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "is": equal,
    "is not": lambda left, right: not equal(left, right),
    "<": partial(_ordered, operator.lt),
    "<=": partial(_ordered, operator.le),
    ">": partial(_ordered, operator.gt),
    ">=": partial(_ordered, operator.ge),
    "in": lambda part, whole: contains(whole, part),
    "not in": lambda part, whole: not contains(whole, part),
    "contains": contains,
    "+": partial(_arithmetic, operator.add),
    "-": partial(_arithmetic, operator.sub),
    "*": partial(_arithmetic, operator.mul),
    "/": partial(_arithmetic, operator.truediv),
    "%": partial(_arithmetic, operator.mod),
}

FUNCTIONS: dict[str, Callable[..., Json]] = {
    "len": length,
    "json": lambda value: as_text(_dump(value).decode()),
    "parse_json": parse_json,
    "lower": lambda value: as_text(value).lower(),
    "trim": lambda value: as_text(value).strip(),
    "contains": contains,
}
