"""Stored definitions."""

import msgspec

from highway_engine.api.routing import Call, route
from highway_engine.api.views import Paged, Version
from highway_engine.core.access import Permission
from highway_engine.core.values import JsonObject
from highway_engine.schemas.definitions import StoredDefinition
from highway_engine.store.tenants.definitions import is_offered


class DefinitionQuery(Paged, kw_only=True):
    workflow_name: str | None = None


class DefinitionList(msgspec.Struct):
    definitions: list[StoredDefinition]
    python_workflows: list[str]


class DslSource(msgspec.Struct):
    code: str


class Converted(msgspec.Struct):
    workflow_definition: JsonObject


@route("GET", "/workflows/definitions", Permission.VIEW_WORKFLOWS)
async def list_definitions(call: Call, query: DefinitionQuery) -> DefinitionList:
    """List the versions of definitions, without their text, and the workers' Python workflows."""
    definitions = call.store.definitions
    return DefinitionList(
        await definitions.find(call.tenant_id, query.workflow_name, query.page_size, query.offset),
        sorted(
            name
            for name in await definitions.python_workflows()
            if is_offered(call.tenant_id, name)
        ),
    )


@route("GET", "/workflows/definitions/{definition_id}", Permission.VIEW_WORKFLOWS)
async def get_definition(call: Call, definition_id: str) -> StoredDefinition:
    """Get a definition by its id."""
    return await call.store.definitions.get(call.tenant_id, definition_id)


@route("GET", "/workflows/by-hash/{digest}", Permission.VIEW_WORKFLOWS)
async def get_definition_by_hash(call: Call, digest: str) -> StoredDefinition:
    """Get a definition by the SHA-256 of its content."""
    return await call.store.definitions.by_hash(call.tenant_id, digest)


@route("GET", "/workflows/{name}/versions/{version}", Permission.VIEW_WORKFLOWS)
async def get_definition_version(call: Call, name: str, version: Version) -> StoredDefinition:
    """Get a definition by its name and version."""
    return await call.store.definitions.by_version(call.tenant_id, name, version)


@route("POST", "/dsl_to_json", Permission.SUBMIT_WORKFLOWS)
async def convert_dsl(call: Call, body: DslSource) -> Converted:
    """Turn `highway_dsl` Python into a definition. The code runs in the sandbox."""
    from highway_engine.tools.dsl import dsl_to_json

    return Converted(await dsl_to_json(body.code, call.tenant_id))
