"""Bounds the work of validation before it starts, since the validator cannot be interrupted.

A schema that names itself twice doubles the work with each level of the value.
"""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from highway_engine.core.regex_cost import compiled_size, states_of
from highway_engine.core.values import Json, JsonObject

MAX_SCHEMA_VALUES = 100_000
CHECK_COST = 40
"""Of applying one part of a schema to one part of a value, in values read."""

_MAX_DEPTH = 1000
_STATES_PER_VALUE = 20
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_ON_SAME = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_ON_SAME_BY_NAME = ("dependentSchemas", "dependencies")
_ON_ITEMS = ("items", "additionalItems", "contains", "unevaluatedItems")
_ON_UNDECLARED = ("additionalProperties", "unevaluatedProperties")


def check_size(root: Json) -> None:
    """Forty definitions that each name the next one twice would take hours to compile."""
    sizes: dict[str, int] = {}
    is_draft_4 = isinstance(root, dict) and "draft-04" in str(root.get("$schema"))
    rebased = []

    def size(node: Json) -> int:
        if isinstance(node, list):
            return 1 + sum(map(size, node))
        if not isinstance(node, dict):
            return 1
        if node is not root and isinstance(node.get("id" if is_draft_4 else "$id"), str):
            rebased.append(node)
        patterns = sum(map(compiled_size, _patterns(node)))
        return size([*node.values()]) + sum(map(follow, _references(node))) + patterns

    def follow(reference: str) -> int:
        if reference not in sizes:
            sizes[reference] = 1  # what it counts for inside itself
            sizes[reference] = size(_pointed_at(root, reference))
        return sizes[reference]

    if size(root) > MAX_SCHEMA_VALUES:
        raise ValueError(
            f"with references and patterns spelt out, it has over {MAX_SCHEMA_VALUES:,} values"
        )
    if sizes and rebased:  # a pointer would then mean something else to the validator
        raise ValueError("with references in it, only its top level may have an $id")


def cost_of(root: JsonObject, value: Json, limit: int) -> int:
    """At least the work of trying every branch. Counting stops once it passes the limit."""
    weights: dict[int, int] = {}

    def weight(node: Json) -> int:
        if not isinstance(node, dict | list):
            return 1 + len(node) // 100 if isinstance(node, str) else 1
        if id(node) not in weights:
            parts = [*node, *node.values()] if isinstance(node, dict) else node
            weights[id(node)] = 1 + sum(map(weight, parts))
        return weights[id(node)]

    total, pending = 0, [(iter([(root, value)]), 1)]
    while pending and total <= limit:
        if len(pending) > _MAX_DEPTH:
            return limit + 1
        pairs, times = pending[-1]
        if (pair := next(pairs, None)) is None:
            pending.pop()
            continue
        schema, part = pair
        total += times * (CHECK_COST + weight(part) + weight(schema))
        if isinstance(schema, dict):
            total += times * _matching(schema, part) // _STATES_PER_VALUE
            # To learn what was evaluated, the validator goes through the branches again.
            twice = "unevaluatedProperties" in schema or "unevaluatedItems" in schema
            pending.append((_applications(root, schema, part), times * 2 if twice else times))
    return total


def _applications(root: JsonObject, schema: JsonObject, value: Json) -> Iterator[tuple[Json, Json]]:
    """Each subschema, with each part of the value that it may be applied to."""
    same = [_pointed_at(root, reference) for reference in _references(schema)]
    for keyword in schema.keys() & _ON_SAME:
        same += schema[keyword] if isinstance(schema[keyword], list) else [schema[keyword]]
    for keyword in _ON_SAME_BY_NAME:
        same += _members(schema, keyword).values()
    yield from ((subschema, value) for subschema in same)
    if isinstance(value, list):
        for keyword in schema.keys() & {"prefixItems", *_ON_ITEMS}:
            if isinstance(schema[keyword], list):
                yield from zip(schema[keyword], value, strict=False)
            else:
                yield from ((schema[keyword], item) for item in value)
    elif isinstance(value, dict):
        declared = _members(schema, "properties")
        for keyword in schema.keys() & _ON_UNDECLARED:
            yield from ((schema[keyword], v) for k, v in value.items() if k not in declared)
        for subschema in _members(schema, "patternProperties").values():
            yield from ((subschema, item) for item in value.values())
        if "propertyNames" in schema:
            yield from ((schema["propertyNames"], name) for name in value)
        yield from ((declared[name], item) for name, item in value.items() if name in declared)


def _matching(schema: JsonObject, value: Json) -> int:
    if not (patterns := _patterns(schema)) or not isinstance(value, str | dict):
        return 0
    length = len(value) if isinstance(value, str) else sum(map(len, value))
    return length * sum(map(states_of, patterns))


def _patterns(schema: JsonObject) -> list[str]:
    own = [schema["pattern"]] if isinstance(schema.get("pattern"), str) else []
    return [*own, *_members(schema, "patternProperties")]


def _members(schema: JsonObject, keyword: str) -> JsonObject:
    members = schema.get(keyword)
    return members if isinstance(members, dict) else {}


def _references(schema: JsonObject) -> list[str]:
    return [schema[keyword] for keyword in _REFERENCES if isinstance(schema.get(keyword), str)]


def _pointed_at(node: Json, reference: str) -> Json:
    start, *path = unquote(reference).split("/")
    with suppress(LookupError, TypeError, ValueError):
        for key in path:
            key = key.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
        if start == "#":
            return node
    raise ValueError(f"{reference!r:.100} must point into the schema, as '#/$defs/Name' does")
