"""JSON Schema validation for schemas that tenants write."""

import re
from collections.abc import Callable
from datetime import datetime, time
from functools import lru_cache, partial
from typing import TypedDict

import jsonschema_rs

from highway_engine.core.errors import InvalidInput
from highway_engine.core.schema_cost import CHECK_COST, check_size, cost_of
from highway_engine.core.values import Json, JsonObject, decode, encode

MAX_CHECKS = 100_000

_MAX_EXPLAINED_CHECKS = 5_000  # an error costs a hundred times as much as a check
_MAX_MESSAGE_LENGTH = 300

BACKTRACKING = re.compile(r"\(\?<?[=!]|\(\?P=|\\[1-9k]")
"""Finds what a pattern cannot have if it is to match in linear time."""

_WORD = r"\p{L}\p{M}\p{N}_"
_OUTSIDE_CLASS = {r"\w": f"[{_WORD}]", r"\W": f"[^{_WORD}]", r"\b": r"(?:\b{start}|\b{end})"}
_IN_CLASS = {r"\w-": rf"{_WORD}\-", r"\w": _WORD}
_DURATION = re.compile(r"-?P(?=.)(\d+[YMWD]){0,4}(T(\d+(\.\d+)?[HMS]){1,3})?")
_WITH_NAMED = (
    "properties",
    "patternProperties",
    "dependentSchemas",
    "$defs",
    "definitions",
)
_WITH_DATA = ("const", "default", "enum", "examples")


class TooCostly(InvalidInput):
    """A value is too large or too deep to validate without blocking the process."""


class SchemaViolation(TypedDict):
    field: str
    """A dotted path into the value; empty for the value as a whole."""
    message: str


def check_schema(schema: JsonObject) -> None:
    _validator(encode(schema))


def schema_errors(schema: JsonObject, value: Json) -> list[jsonschema_rs.ValidationError]:
    validator, checks = _validator(encode(schema)), count_checks(schema, value)
    if validator.is_valid(value):
        return []
    if checks > _MAX_EXPLAINED_CHECKS:
        raise TooCostly("It does not fit, and is too large or too deep to say where")
    return list(validator.iter_errors(value))


def map_subschemas(schema: Json, change: Callable[[JsonObject], JsonObject]) -> Json:
    """A copy of the schema, with `change` applied to it and to every schema in it."""
    if isinstance(schema, list):
        return [map_subschemas(each, change) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {}
    for keyword, part in schema.items():
        if keyword in _WITH_NAMED and isinstance(part, dict):
            copy[keyword] = {name: map_subschemas(each, change) for name, each in part.items()}
        else:
            copy[keyword] = part if keyword in _WITH_DATA else map_subschemas(part, change)
    return change(copy)


def count_checks(schema: JsonObject, value: Json) -> float:
    checks = cost_of(schema, value, MAX_CHECKS * CHECK_COST) / CHECK_COST
    if checks > MAX_CHECKS:
        raise TooCostly(
            f"Validating it would take over {MAX_CHECKS:,} checks, the limit. Make the value "
            "smaller, or the schema less recursive"
        )
    return checks


def as_violation(error: jsonschema_rs.ValidationError) -> SchemaViolation:
    # A message quotes the value first and gives the reason last.
    error = _within_union(error)
    message = error.message
    for escape, spelt_out in (*_OUTSIDE_CLASS.items(), *_IN_CLASS.items()):
        message = message.replace(spelt_out, escape)
    if len(message) > _MAX_MESSAGE_LENGTH:
        half = _MAX_MESSAGE_LENGTH // 2
        message = f"{message[:half]}…{message[-half:]}"
    return SchemaViolation(field=".".join(map(str, error.instance_path)), message=message)


def _within_union(error: jsonschema_rs.ValidationError) -> jsonschema_rs.ValidationError:
    """If a value can only be meant as one member of a union, what is wrong with it as that."""

    def rules_out(inner: jsonschema_rs.ValidationError) -> bool:
        depth, keyword = len(inner.instance_path) - len(error.instance_path), inner.schema_path[-1:]
        return (depth, keyword) in ((0, ["type"]), (1, ["const"]))

    members = getattr(error.kind, "context", ())
    meant = [errors for errors in members if not any(map(rules_out, errors))]
    return _within_union(meant[0][0]) if len(meant) == 1 and meant[0] else error


def violations(schema: JsonObject, value: Json) -> list[SchemaViolation]:
    try:
        return [as_violation(error) for error in schema_errors(schema, value)]
    except TooCostly as error:
        return [SchemaViolation(field="", message=str(error))]


def validate(schema: JsonObject, value: Json, what: str = "The arguments") -> None:
    if found := violations(schema, value):
        raise InvalidInput(f"{what} must fit the schema. {summarize(found)}", details=found)


def summarize(found: list[SchemaViolation], limit: int = 5) -> str:
    lines = [": ".join(filter(None, (v["field"], v["message"].rstrip(".")))) for v in found[:limit]]
    more = f" (and {len(found) - limit} more)" if len(found) > limit else ""
    return f"{'; '.join(lines)}{more}."


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    try:
        document = map_subschemas(decode(schema), _with_unicode_words)
        check_size(document)
        return jsonschema_rs.validator_for(
            document,
            validate_formats=True,
            formats=_FORMATS,
            offline=True,  # or a `$ref` could read files and URLs
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time: no backtracking
        )
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        if "regex" in reason and BACKTRACKING.search(reason):
            reason += ": a pattern cannot look ahead, look behind or refer back to a group"
        raise InvalidInput(f"This is not a usable JSON Schema: {reason}.") from None


def _with_unicode_words(schema: JsonObject) -> JsonObject:
    """The validator's `\\w` is ASCII, while Python's and Pydantic's take any script's letters."""
    if isinstance(pattern := schema.get("pattern"), str):
        schema = schema | {"pattern": _unicode_pattern(pattern)}
    if isinstance(named := schema.get("patternProperties"), dict):
        schema = schema | {"patternProperties": {_unicode_pattern(k): v for k, v in named.items()}}
    return schema


def _unicode_pattern(pattern: str) -> str:
    def spell_out(token: re.Match[str]) -> str:
        if token[0].startswith("["):
            return re.sub(
                r"\\w-?|\\.", lambda escape: _IN_CLASS.get(escape[0], escape[0]), token[0]
            )
        return _OUTSIDE_CLASS.get(token[0], token[0])

    return re.sub(r"\[(?:\\.|[^]\\])*+\]?|\\.", spell_out, pattern)


def _is_iso(kind: type[datetime | time], shape: str, text: str) -> bool:
    try:
        return bool(re.fullmatch(shape, text)) and kind.fromisoformat(text.upper()) is not None
    except ValueError:
        return False


# As people and models write them, and as Python reads them: seconds and the offset are optional,
# and a URL may have any script's letters.
_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+-]\d\d:?\d\d)?"
_FORMATS: dict[str, Callable[[str], bool]] = {
    "time": partial(_is_iso, time, _TIME),
    "date-time": partial(_is_iso, datetime, rf"\d{{4}}-\d\d-\d\d[Tt ]{_TIME}"),
    "uri": jsonschema_rs.validator_for({"format": "iri"}, validate_formats=True).is_valid,
    "duration": lambda text: bool(_DURATION.fullmatch(text)),
}
