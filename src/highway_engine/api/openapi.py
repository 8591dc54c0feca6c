"""The OpenAPI document, derived from the routes' signatures and the events' structs."""

import inspect
import re
from importlib.metadata import version
from types import UnionType
from typing import Any, get_args

import msgspec
from starlette.responses import Response

from highway_engine.api.docstrings import field_docstrings
from highway_engine.api.routing import PREFIX, Route, is_uuid_parameter
from highway_engine.api.sse import EventStream
from highway_engine.core.limits import MAX_NAME_LENGTH
from highway_engine.core.values import JsonObject
from highway_engine.event_catalog import ENGINE_EVENTS
from highway_engine.schemas.common import ErrorBody
from highway_engine.schemas.events import EventView

_IDEMPOTENCY_KEY = {
    "name": "X-Idempotency-Key",
    "in": "header",
    "description": "A request that is sent again with the same key takes effect only once.",
    "schema": {"type": "string", "maxLength": MAX_NAME_LENGTH},
}


def document(routes_by_tag: dict[str, list[Route]]) -> JsonObject:
    routes = [(tag, route) for tag, routes in routes_by_tag.items() for route in routes]
    declared = [ErrorBody, *ENGINE_EVENTS.values()] + [
        choice
        for _, route in routes
        for name, hint in route.types.items()
        for choice in _choices(hint)
        if name not in ("ctx", "service", "http", "content")
        and choice not in (Response, EventStream)
    ]
    schemas, components = msgspec.json.schema_components(
        declared, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(declared, schemas, strict=True))
    _describe_events(schema_of, components)
    paths: JsonObject = {}
    for tag, route in routes:
        path = paths.setdefault(route.path.replace(":path}", "}"), {})
        path[route.method.lower()] = _describe(tag, route, schema_of, components)
    for component in components.values():
        for field in component.get("properties", {}).values():
            if "default" in field:  # generators would take it to be always there, in requests too
                field["x-default"] = field.pop("default")
    return {
        "openapi": "3.1.0",
        "info": {"title": "Highway Engine", "version": version("highway-engine")},
        "servers": [{"url": PREFIX}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(
    tag: str, route: Route, schema_of: dict[Any, Any], components: JsonObject
) -> JsonObject:
    types = route.types
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    parameters = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": schema_of[types[name]]
            | ({"format": "uuid"} if is_uuid_parameter(name) else {}),
        }
        for name in re.findall(r"{(\w+)", route.path)
    ]
    if "query" in types:
        for name, schema in components[types["query"].__name__]["properties"].items():
            given = schema["anyOf"][0] if "anyOf" in schema else schema  # a URL has no null
            parameters.append({"name": name, "in": "query", "schema": dict(given)})
    if "idempotency_key" in types:
        parameters.append(_IDEMPOTENCY_KEY)
    answer = {"description": "Success", "content": _answer(types["return"], schema_of)}
    described: JsonObject = {
        "operationId": re.sub(r"\W+", "_", f"{route.method.lower()}{route.path}").strip("_"),
        "tags": [tag],
        "summary": summary,
        "description": description,
        "x-permission": route.rule and route.rule.permission,
        "x-chat-permission": route.rule and route.rule.chat_permission,
        "security": [{"token": []}] if route.rule else [],
        "parameters": parameters,
        "responses": {
            **{
                str(status): {"description": "Nothing is left to send"} if status == 204 else answer
                for status in (route.status, *route.other_statuses)
            },
            "default": {"description": "An error", "content": _json(schema_of[ErrorBody])},
        },
    }
    if body := types.get("request") or types.get("chat_request"):
        described["requestBody"] = {"content": _json(schema_of[body])}
    if "content" in types:
        binary = {"schema": {"type": "string", "format": "binary"}}
        described["requestBody"] = {
            "required": True,
            "content": {"application/octet-stream": binary},
        }
    return described


def _describe_events(schema_of: dict[Any, Any], components: JsonObject) -> None:
    """Tie an event's `payload` to its `event_type`. A workflow's own events may hold any JSON."""
    event, variants = components[EventView.__name__], []

    def variant(**properties: JsonObject) -> JsonObject:
        fields = event["properties"] | properties
        return {"type": "object", "properties": fields, "required": event["required"]}

    for name, struct in ENGINE_EVENTS.items():
        variants.append(variant(event_type={"enum": [name]}, payload=schema_of[struct]))
        for field, text in field_docstrings(struct).items():
            components[struct.__name__]["properties"][field]["description"] = text
    never_emitted = [name for name, struct in ENGINE_EVENTS.items() if not struct.was_unreserved]
    custom = variant(event_type={"type": "string", "not": {"enum": never_emitted}})
    components["EngineEvent"] = {"title": "EngineEvent", "anyOf": variants}
    components[EventView.__name__] = {
        "title": EventView.__name__,
        "anyOf": [{"$ref": "#/components/schemas/EngineEvent"}, custom],
    }


def _answer(returned: Any, schema_of: dict[Any, Any]) -> JsonObject:
    if EventStream in _choices(returned):
        return {"text/event-stream": {}}
    if returned is Response:
        return {"*/*": {}}
    choices = [schema_of[choice] for choice in _choices(returned) if choice is not Response]
    data = choices[0] if len(choices) == 1 else {"anyOf": choices}
    properties = {"status": {"const": "success"}, "data": data}
    return _json({"type": "object", "properties": properties, "required": list(properties)})


def _choices(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if isinstance(hint, UnionType) else (hint,)


def _json(schema: JsonObject) -> JsonObject:
    return {"application/json": {"schema": schema}}
