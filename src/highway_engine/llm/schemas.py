"""Small helpers for JSON and JSON Schema."""

import msgspec

from highway_engine.core.values import Json, JsonObject

_MAX_INLINED = 200


def compact(value: Json) -> str:
    return msgspec.json.encode(value).decode()


def without_none(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


def object_of(properties: JsonObject) -> JsonObject:
    """The schema of an object that has exactly these properties, in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def inline_references(schema: JsonObject) -> JsonObject:
    """Replace each reference to `$defs` by its target. A recursive one allows anything."""
    targets = {
        f"#/{section}/{name}": target
        for section in ("$defs", "definitions")
        for name, target in schema.get(section, {}).items()
    }
    budget = _MAX_INLINED  # nested references can double the schema at each level

    def expand(node: Json, inside: frozenset[str]) -> Json:
        nonlocal budget
        if isinstance(node, list):
            return [expand(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if not isinstance(reference := node.get("$ref"), str):
            return {key: expand(value, inside) for key, value in node.items()}
        budget -= 1
        target = targets.get(reference) if budget >= 0 and reference not in inside else None
        rest = {key: value for key, value in node.items() if key != "$ref"}
        return expand((target if isinstance(target, dict) else {}) | rest, inside | {reference})

    root = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    inlined: JsonObject = expand(root, frozenset())
    return inlined
