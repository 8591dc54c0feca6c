"""Stored definitions."""

from highway_engine.core.access import Permission
from highway_engine.core.errors import InvalidInput
from highway_engine.schemas.common import Version
from highway_engine.schemas.definitions import (
    Converted,
    DefinitionList,
    DefinitionQuery,
    DslSource,
    StoredDefinition,
    WorkflowDescription,
)
from highway_engine.service.context import RequestContext, requires
from highway_engine.tools.builtin import NO_ARTIFACTS


@requires(Permission.VIEW_WORKFLOWS)
async def list_definitions(ctx: RequestContext, query: DefinitionQuery) -> DefinitionList:
    """List the versions of definitions, without their text, and the workers' Python workflows."""
    definitions = ctx.store.definitions
    python_workflows = await definitions.python_workflows()
    return DefinitionList(
        await definitions.find(ctx.tenant_id, query.workflow_name, query.page_size, query.offset),
        sorted(name for name in python_workflows if definitions.is_offered(ctx.tenant_id, name)),
    )


@requires(Permission.VIEW_WORKFLOWS)
async def get_definition(ctx: RequestContext, definition_id: str) -> StoredDefinition:
    """Get a definition by its id."""
    return await ctx.store.definitions.get(ctx.tenant_id, definition_id)


@requires(Permission.VIEW_WORKFLOWS)
async def get_definition_by_hash(ctx: RequestContext, digest: str) -> StoredDefinition:
    """Get a definition by the SHA-256 of its content."""
    return await ctx.store.definitions.by_hash(ctx.tenant_id, digest)


@requires(Permission.VIEW_WORKFLOWS)
async def get_definition_version(
    ctx: RequestContext, name: str, version: Version
) -> StoredDefinition:
    """Get a definition by its name and version."""
    return await ctx.store.definitions.by_version(ctx.tenant_id, name, version)


@requires(Permission.VIEW_WORKFLOWS)
async def describe_workflow(ctx: RequestContext, name: str) -> WorkflowDescription:
    """Get the JSON Schema of a workflow's inputs, by its name or a definition's id."""
    target = await ctx.store.definitions.resolve(ctx.tenant_id, name)
    return await ctx.service.descriptions.of(ctx.tenant_id, target)


@requires(Permission.SUBMIT_WORKFLOWS)
async def convert_dsl(ctx: RequestContext, request: DslSource) -> Converted:
    """Turn `highway_dsl` Python into a definition. The code runs in the sandbox."""
    from highway_engine.tools.dsl import dsl_to_json

    return Converted(await dsl_to_json(request.code, ctx.tenant_id, ctx.engine.settings.tools))


@requires(Permission.SUBMIT_WORKFLOWS)
async def upload_artifact(ctx: RequestContext) -> None:
    """Always refused: this server runs no uploaded code. Use `hwe worker --import`."""
    raise InvalidInput(NO_ARTIFACTS)
