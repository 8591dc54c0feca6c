"""Facts about the software, which need no token."""

from importlib.metadata import version

from starlette.responses import Response

from highway_engine.api.responses import json_response
from highway_engine.definitions.schema import definition_schema
from highway_engine.schemas.common import ServerVersion


async def get_version() -> ServerVersion:
    """Get the server's version."""
    return ServerVersion("highway-engine", version("highway-engine"))


async def get_definition_schema() -> Response:
    """Get the JSON Schema of definitions, for editors."""
    return json_response(definition_schema())
