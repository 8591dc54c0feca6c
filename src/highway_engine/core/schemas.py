"""JSON Schema validation that is safe for schemas written by tenants."""

from functools import lru_cache
from typing import TypedDict

import jsonschema_rs

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, decode, encode

_MAX_MESSAGE_LENGTH = 300


class Violation(TypedDict):
    field: str
    """A dotted path into the value; empty for the value as a whole."""
    message: str


def check_schema(schema: JsonObject) -> None:
    _validator(encode(schema))


def schema_errors(schema: JsonObject, value: Json) -> list[jsonschema_rs.ValidationError]:
    return list(_validator(encode(schema)).iter_errors(value))


def as_violation(error: jsonschema_rs.ValidationError) -> Violation:
    # A message quotes the value first and gives the reason last.
    message = error.message
    if len(message) > _MAX_MESSAGE_LENGTH:
        half = _MAX_MESSAGE_LENGTH // 2
        message = f"{message[:half]}…{message[-half:]}"
    return Violation(field=".".join(map(str, error.instance_path)), message=message)


def violations(schema: JsonObject, value: Json) -> list[Violation]:
    return [as_violation(error) for error in schema_errors(schema, value)]


def validate(schema: JsonObject, value: Json, what: str = "The arguments") -> None:
    if found := violations(schema, value):
        raise InvalidInput(f"{what} must fit the schema. {summarize(found)}", details=found)


def summarize(found: list[Violation], limit: int = 5) -> str:
    lines = [": ".join(filter(None, (v["field"], v["message"].rstrip(".")))) for v in found[:limit]]
    more = f" (and {len(found) - limit} more)" if len(found) > limit else ""
    return f"{'; '.join(lines)}{more}."


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            decode(schema),
            validate_formats=True,
            offline=True,  # or a `$ref` could read files and URLs
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time: no backtracking
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(f"This is not a usable JSON Schema: {reason}.") from None
