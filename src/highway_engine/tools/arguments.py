"""Turns what a model wrote into the exact arguments that a person sees and a tool receives."""

import re
from collections.abc import Iterator

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.json_schema import TooCostly, as_violation, count_checks, schema_errors
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.tools.functions import function_problems
from highway_engine.tools.spec import ToolSpec

_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
# With any of these, `properties` is not the whole list of names that an object may have.
_OPEN_KEYWORDS = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "if")
_MAX_DEPTH = 20


class Arguments(msgspec.Struct, frozen=True):
    values: JsonObject
    missing: list[str]
    """The required arguments that have no value yet."""
    problems: dict[str, str]
    """What is wrong with the others, by name. A problem with the whole object is under ""."""

    @property
    def ok(self) -> bool:
        return not (self.missing or self.problems)

    @property
    def error_message(self) -> str:
        missing = [f"Missing required arguments: {', '.join(self.missing)}."] * bool(self.missing)
        wrong = [f"Invalid {name or 'arguments'}: {why}." for name, why in self.problems.items()]
        return " ".join(missing + wrong)


def prepare_arguments(schema: JsonObject, raw: JsonObject) -> Arguments:
    """Fill in defaults, make the repairs that are unambiguous, and validate the result.

    Undeclared names are dropped. So is a null that the schema does not allow, and blank text
    for a required argument: both are how models say that they do not know.
    """
    required = schema.get("required", [])
    given = {
        name: value
        for name, value in raw.items()
        if not (name in required and isinstance(value, str) and not value.strip())
    }
    try:
        count_checks(schema, given)
        values = _conform(given, schema, schema, 0)
        errors = schema_errors(schema, values)
    except TooCostly as refusal:
        return Arguments({}, [], {"": str(refusal)})
    problems: dict[str, str] = {}
    for error in errors:
        violation = as_violation(error)
        if error.instance_path:
            name = str(error.instance_path[0])
            place = "" if violation["field"] == name else f" (at {violation['field']})"
            problems.setdefault(name, violation["message"] + place)
        elif error.schema_path != ["required"]:
            problems.setdefault("", violation["message"])
    return Arguments(values, [name for name in required if name not in values], problems)


def prepare_call(tool: ToolSpec, raw: JsonObject) -> Arguments:
    """Prepare a call's arguments, and check them against a function's own types as well."""
    prepared = prepare_arguments(tool.parameters, raw)
    if prepared.ok and tool.function:
        return Arguments(prepared.values, [], function_problems(tool, prepared.values))
    return prepared


def undeclared(schema: JsonObject, value: JsonObject) -> Iterator[str]:
    """The dotted paths of the names, at any depth, that a schema does not allow."""
    return _undeclared(value, schema, schema, ())


def _undeclared(
    value: Json, schema: Json, root: JsonObject, path: tuple[str, ...]
) -> Iterator[str]:
    schema = _unwrapped(schema, root) if len(path) <= _MAX_DEPTH else {}
    if isinstance(value, list) and "items" in schema and "prefixItems" not in schema:
        for index, item in enumerate(value):
            yield from _undeclared(item, schema["items"], root, (*path, str(index)))
    elif isinstance(value, dict) and _names_properties(schema, len(path)):
        for name, item in value.items():
            if name in schema["properties"]:
                yield from _undeclared(item, schema["properties"][name], root, (*path, name))
            elif not (_is_open(schema) or name in schema.get("required", [])):
                yield ".".join((*path, name))


def _names_properties(schema: JsonObject, depth: int) -> bool:
    """A tool with no properties takes no arguments, but such an argument may hold anything."""
    return bool(schema.get("properties")) or (depth == 0 and "properties" in schema)


def _is_open(schema: JsonObject) -> bool:
    return any(keyword in schema and schema[keyword] is not False for keyword in _OPEN_KEYWORDS)


def _conform(value: Json, schema: Json, root: JsonObject, depth: int) -> Json:
    if depth > _MAX_DEPTH:
        return value
    schema = _unwrapped(schema, root)
    value = _coerce(value, _types(schema))
    if isinstance(value, str) and value not in (choices := schema.get("enum", [value])):
        alike = [c for c in choices if isinstance(c, str) and c.casefold() == value.casefold()]
        return alike[0] if len(alike) == 1 else value
    if isinstance(value, list) and "prefixItems" not in schema:
        return [_conform(item, schema.get("items"), root, depth + 1) for item in value]
    if isinstance(value, dict) and _names_properties(schema, depth):
        return _conform_object(value, schema, root, depth + 1)
    return value


def _conform_object(value: JsonObject, schema: JsonObject, root: JsonObject, depth: int) -> Json:
    properties: JsonObject = schema["properties"]
    result = {}
    for name, declared in properties.items():
        shape = _unwrapped(declared, root)
        default = shape.get("default")
        is_given = name in value and (value[name] is not None or _allows_null(shape))
        if is_given and (default is None or value[name] != default):
            result[name] = _conform(value[name], declared, root, depth)
        elif default is not None and _is_valid(default, declared, root):
            result[name] = default
    kept = value if _is_open(schema) else schema.get("required", [])
    return result | {name: value[name] for name in kept if name in value and name not in properties}


def _is_valid(default: Json, schema: JsonObject, root: JsonObject) -> bool:
    """A default that its own schema refuses, such as "" for a date, means "not given"."""
    definitions = {key: root[key] for key in ("$schema", "$defs", "definitions") if key in root}
    try:
        return not schema_errors(schema | definitions, default)
    except InvalidInput:  # it refers to another part of the root, which is validated as a whole
        return True


def _unwrapped(schema: Json, root: JsonObject) -> JsonObject:
    """The schema inside `anyOf: [X, null]` and a local `$ref`, which schema generators write."""
    if not isinstance(schema, dict):
        return {}
    options = schema.get("anyOf", [])
    if len(options) == 2 and {"type": "null"} in options:
        inner = _dereferenced(options[options[0] == {"type": "null"}], root)
        outer = {keyword: part for keyword, part in schema.items() if keyword != "anyOf"}
        return inner | outer | {"type": _types(inner) and [*_types(inner), "null"]}
    return _dereferenced(schema, root)


def _dereferenced(schema: Json, root: JsonObject) -> JsonObject:
    if not isinstance(schema, dict):
        return {}
    local = re.fullmatch(r"#/(\$defs|definitions)/([^/]+)", schema.get("$ref", ""))
    target = local and root.get(local[1], {}).get(local[2])
    return target | schema if isinstance(target, dict) else schema


def _types(schema: JsonObject) -> list[str]:
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else list(declared)


def _allows_null(schema: JsonObject) -> bool:
    types = _types(schema)
    return "null" in types if types else None in schema.get("enum", [None])


def _coerce(value: Json, types: list[str]) -> Json:
    """The value in a declared type, if the conversion loses nothing; otherwise as it is."""
    if not types or _fits(value, types):
        return value
    candidate = value
    if isinstance(value, str):
        try:
            candidate = decode(value.lower() if value.lower() in ("true", "false") else value)
        except (ValueError, RecursionError):
            return value
    elif type(value) is int:
        candidate = str(value)
    if isinstance(candidate, float) and candidate.is_integer() and abs(candidate) < 2**53:
        candidate = candidate if "number" in types else int(candidate)
    return candidate if _fits(candidate, types) else value


def _fits(value: Json, types: list[str]) -> bool:
    kind = _JSON_TYPES.get(type(value))
    return kind in types or (kind == "integer" and "number" in types)
