"""Queues and limits."""

from highway_engine.core.access import Permission
from highway_engine.schemas.queues import QueueList
from highway_engine.service.context import RequestContext, requires


@requires(Permission.VIEW_WORKFLOWS)
async def list_queues(ctx: RequestContext) -> QueueList:
    """List the queues with their workers, and the limits at which runs wait or hold a slot."""
    return await ctx.store.flow.of_tenant(ctx.tenant_id, ctx.engine.runtime.name)
