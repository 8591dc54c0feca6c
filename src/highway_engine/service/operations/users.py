"""A tenant's users."""

from highway_engine.core.access import Permission
from highway_engine.schemas.common import Deleted
from highway_engine.service.context import RequestContext, requires


@requires(Permission.MANAGE_WORKFLOWS)
async def erase_user(ctx: RequestContext, user_id: str) -> Deleted:
    """End a user's runs, and delete them and everything else that is stored for the user.

    Runs get a few seconds to clean up. It is safe to repeat, and succeeds for an unknown user.
    """
    await ctx.store.erasure.erase(ctx.tenant_id, user_id, ctx.principal.actor)
    return Deleted(user_id)
