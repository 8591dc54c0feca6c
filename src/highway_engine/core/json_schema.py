"""JSON Schema validation for schemas that tenants write."""

from functools import lru_cache
from typing import TypedDict

import jsonschema_rs

from highway_engine.core.errors import InvalidInput
from highway_engine.core.schema_cost import CHECK_COST, check_size, cost_of
from highway_engine.core.values import Json, JsonObject, decode, encode

MAX_CHECKS = 100_000

_MAX_EXPLAINED_CHECKS = 5_000  # an error costs a hundred times as much as a check
_MAX_MESSAGE_LENGTH = 300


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
    message = error.message
    if len(message) > _MAX_MESSAGE_LENGTH:
        half = _MAX_MESSAGE_LENGTH // 2
        message = f"{message[:half]}…{message[-half:]}"
    return SchemaViolation(field=".".join(map(str, error.instance_path)), message=message)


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
    document = decode(schema)
    try:
        check_size(document)
        return jsonschema_rs.validator_for(
            document,
            validate_formats=True,
            offline=True,  # or a `$ref` could read files and URLs
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time: no backtracking
        )
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(f"This is not a usable JSON Schema: {reason}.") from None
