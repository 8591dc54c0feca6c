"""Turns the source in a submission or a schedule into something that can be started."""

from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import JsonObject
from highway_engine.definitions import Definition, compile_for
from highway_engine.schemas.definitions import StoredDefinition, WorkflowSource
from highway_engine.service.context import RequestContext
from highway_engine.store.tenants.definitions import Target


def is_inline(source: WorkflowSource) -> bool:
    """Whether the request holds the definition itself, and does not name a stored workflow."""
    inline = [source.workflow_definition, source.python_dsl]
    stored = [source.workflow_name, source.definition_id, source.definition_hash]
    if sum(given is not None for given in inline + stored) != 1:
        raise InvalidInput(
            "Give exactly one of workflow_definition, python_dsl, workflow_name, definition_id "
            "and definition_hash."
        )
    return inline != [None, None]


async def find_target(ctx: RequestContext, source: WorkflowSource, version: int | None) -> Target:
    name_or_id = source.workflow_name or source.definition_id or ""
    if source.definition_hash is not None:
        stored = await ctx.store.definitions.by_hash(ctx.tenant_id, source.definition_hash)
        name_or_id = stored.definition_id
    return await ctx.store.definitions.resolve(ctx.tenant_id, name_or_id, version)


async def store_inline(
    ctx: RequestContext, source: WorkflowSource, *, registered: bool
) -> tuple[Definition, StoredDefinition]:
    definition, document = await compile_inline(ctx, source)
    name, python_dsl = definition.name, source.python_dsl
    return definition, await ctx.store.definitions.save(
        ctx.tenant_id,
        name,
        document,
        registered=registered,
        python_dsl=python_dsl,
        flow=definition.flow,
    )


async def compile_inline(
    ctx: RequestContext, source: WorkflowSource
) -> tuple[Definition, JsonObject]:
    document = source.workflow_definition or {}
    if source.python_dsl is not None:
        from highway_engine.tools.dsl import dsl_to_json

        document = await dsl_to_json(source.python_dsl, ctx.tenant_id, ctx.engine.settings.tools)
    return await compile_for(ctx.tenant_id, document, ctx.engine.registry), document
