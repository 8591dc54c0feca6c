"""JSON Schema validation for schemas that tenants write."""

from contextlib import suppress
from functools import lru_cache
from typing import TypedDict
from urllib.parse import unquote

import jsonschema_rs

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import Json, JsonObject, decode, encode

MAX_SCHEMA_VALUES = 100_000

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
    document = decode(schema)
    try:
        _check_size(document)
        return jsonschema_rs.validator_for(
            document,
            validate_formats=True,
            offline=True,  # or a `$ref` could read files and URLs
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time: no backtracking
        )
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        raise InvalidInput(f"This is not a usable JSON Schema: {reason}.") from None


def _check_size(root: Json) -> None:
    """Forty definitions that each name the next one twice would take hours to validate against."""
    sizes: dict[str, int] = {}

    def size(node: Json) -> int:
        if isinstance(node, list):
            return 1 + sum(map(size, node))
        if not isinstance(node, dict):
            return 1
        targets = [node.get(keyword) for keyword in ("$ref", "$dynamicRef", "$recursiveRef")]
        return size([*node.values()]) + sum(follow(t) for t in targets if isinstance(t, str))

    def follow(reference: str) -> int:
        if reference not in sizes:
            sizes[reference] = 1  # what it counts for inside itself
            sizes[reference] = size(_pointed_at(root, reference))
        return sizes[reference]

    if size(root) > MAX_SCHEMA_VALUES:
        raise ValueError(f"with references followed, it has over {MAX_SCHEMA_VALUES:,} values")


def _pointed_at(node: Json, reference: str) -> Json:
    start, *path = unquote(reference).split("/")
    with suppress(LookupError, TypeError, ValueError):
        for key in path:
            key = key.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
        if start == "#":
            return node
    raise ValueError(f"{reference!r:.100} must point into the schema, as '#/$defs/Name' does")
