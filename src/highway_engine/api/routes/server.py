"""The server itself. These routes need no token, and tell nothing about any tenant."""

from importlib.metadata import version
from typing import Literal

import msgspec
from starlette.responses import Response

from highway_engine.api import openapi
from highway_engine.api.responses import json_response
from highway_engine.api.routing import Call, route
from highway_engine.core.errors import Unavailable


class Health(msgspec.Struct):
    status: Literal["healthy", "degraded", "unhealthy"]
    checks: dict[str, str | int]


class ServerVersion(msgspec.Struct):
    name: str
    version: str


@route("GET", "/health", None)
async def get_health(call: Call) -> Health:
    """Check readiness: 503 if a write fails or the runtime is away, `degraded` with no worker."""
    try:
        await call.store.watchdog.check()
        workers = await call.store.claims.live_workers(call.engine.runtime.name)
        await call.engine.runtime.check()
    except Unavailable:  # its text may name hosts, and this route is open to all
        raise Unavailable(
            "The database takes no writes, or the runtime is not answering.",
            details={"data": Health("unhealthy", {})},
        ) from None
    checks: dict[str, str | int] = {"database": "ok", "runtime": call.engine.runtime.name}
    return Health("healthy" if workers else "degraded", checks | {"workers": workers})


@route("GET", "/version", None)
async def get_version(call: Call) -> ServerVersion:
    """Get the server's version."""
    return ServerVersion("highway-engine", version("highway-engine"))


@route("GET", "/openapi.json", None)
async def get_openapi(call: Call) -> Response:
    """Get this document."""
    return json_response(openapi.document())
