"""The JSON Schema of definitions."""

from starlette.responses import Response

from highway_engine.api.responses import json_response
from highway_engine.api.routing import Call, route
from highway_engine.definitions.schema import definition_schema


@route("GET", "/definition.schema.json", None)
async def get_definition_schema(call: Call) -> Response:
    """Get the JSON Schema of definitions, for editors."""
    return json_response(definition_schema())
