"""What tools have remembered of a user. A user's token can list and delete its own."""

from highway_engine.core.access import ChatPermission, Permission
from highway_engine.core.errors import NotFound
from highway_engine.schemas.common import Deleted
from highway_engine.schemas.memories import MemoryList, MemoryValue
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires

_DELETE = Permission.MANAGE_WORKFLOWS, ChatPermission.WRITE_CONVERSATION


@requires(Permission.VIEW_WORKFLOWS, ChatPermission.READ_CONVERSATION, on=Resource.USER)
async def list_memories(ctx: RequestContext, user_id: str) -> MemoryList:
    """List a user's memories, the most recently set first."""
    ctx.principal.user_meant(user_id)
    return MemoryList(await ctx.store.memories.of_user(ctx.tenant_id, user_id))


@requires(Permission.MANAGE_WORKFLOWS)
async def set_memory(
    ctx: RequestContext, user_id: str, key: str, request: MemoryValue
) -> MemoryList:
    """Store or replace one memory."""
    await ctx.store.memories.put(ctx.tenant_id, user_id, key, request.value)
    return MemoryList(await ctx.store.memories.of_user(ctx.tenant_id, user_id, key))


@requires(*_DELETE, on=Resource.USER)
async def delete_memory(ctx: RequestContext, user_id: str, key: str) -> Deleted:
    """Delete one memory."""
    ctx.principal.user_meant(user_id)
    if not await ctx.store.memories.delete(ctx.tenant_id, user_id, key):
        raise NotFound(f"The user has no memory {key!r:.80}.")
    return Deleted(key)


@requires(*_DELETE, on=Resource.USER)
async def delete_memories(ctx: RequestContext, user_id: str) -> Deleted:
    """Delete all of a user's memories."""
    ctx.principal.user_meant(user_id)
    await ctx.store.memories.delete(ctx.tenant_id, user_id)
    return Deleted(user_id)
