"""Small helpers for JSON and JSON Schema."""

from collections.abc import Iterable
from hashlib import sha256

import cachetools
import msgspec

from highway_engine.core.values import Json, JsonObject, decode

_MAX_INLINED = 200
_CACHE_BYTES = 16 * 2**20
_NOT_AT_THE_ROOT = ("oneOf", "anyOf", "allOf", "not", "enum", "const")


def compact(value: Json) -> str:
    return msgspec.json.encode(value).decode()


def without_none(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


def merged(base: JsonObject, extra: JsonObject) -> JsonObject:
    """`base` with the fields of `extra`. Objects that both have are merged in turn."""
    return base | {
        name: merged(base[name], value)
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in extra.items()
    }


def object_of(properties: JsonObject) -> JsonObject:
    """The schema of an object that has exactly these properties, in this order."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def describe_keywords(schema: JsonObject, keywords: Iterable[str]) -> JsonObject:
    """The schema with these keywords moved into its description, where a model still reads them."""
    moved = {key: schema[key] for key in keywords if key in schema}
    if not moved:
        return schema
    rules = ", ".join(f"{key}: {compact(value)}" for key, value in moved.items())
    kept = {key: value for key, value in schema.items() if key not in moved}
    return kept | {"description": f"{schema.get('description', '')} ({rules})".strip()}


def portable_parameters(schema: JsonObject) -> JsonObject:
    """A tool's parameters in the part of JSON Schema that every hosted service takes."""
    portable: JsonObject = decode(_portable(msgspec.json.encode(schema)))
    return portable


@cachetools.cached(cachetools.LRUCache(_CACHE_BYTES, len), key=lambda text: sha256(text).digest())
def _portable(schema: bytes) -> bytes:
    """Cached, since every call to a model offers every tool again."""
    plain = _with_items(inline_references(decode(schema), keep_recursive=True))
    root = {"type": "object", "properties": {}} | describe_keywords(plain, _NOT_AT_THE_ROOT)
    return msgspec.json.encode(root)


def _with_items(node: Json) -> Json:
    if isinstance(node, list):
        return [_with_items(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {key: _with_items(value) for key, value in node.items()}
    kind = schema.get("type")
    is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
    return schema | {"items": {}} if is_array and not schema.get("items") else schema


def inline_references(schema: JsonObject, *, keep_recursive: bool = False) -> JsonObject:
    """Replace each `$ref` by its target. A recursive one is kept, or else allows any value."""
    sections = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    targets = {
        f"#/{key}/{name}": target
        for key, section in sections.items()
        for name, target in section.items()
    }
    budget = _MAX_INLINED  # nested references can double the schema at each level
    has_kept = False

    def expand(node: Json, inside: frozenset[str]) -> Json:
        nonlocal budget, has_kept
        if isinstance(node, list):
            return [expand(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if not isinstance(reference := node.get("$ref"), str):
            return {key: expand(value, inside) for key, value in node.items()}
        budget -= 1
        target = targets.get(reference) if budget >= 0 and reference not in inside else None
        if keep_recursive and not isinstance(target, dict):
            has_kept = True
            return node
        rest = {key: value for key, value in node.items() if key != "$ref"}
        return expand((target if isinstance(target, dict) else {}) | rest, inside | {reference})

    root = {key: value for key, value in schema.items() if key not in sections}
    inlined: JsonObject = expand(root, frozenset())
    return inlined | sections if has_kept else inlined
