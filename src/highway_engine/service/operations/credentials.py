"""A tenant's tokens and secrets."""

from collections.abc import Collection, Iterable
from datetime import timedelta

from highway_engine.core.access import ChatPermission, Permission, Token
from highway_engine.core.errors import Forbidden, InvalidInput, NotFound
from highway_engine.core.runs import ANONYMOUS, Identity
from highway_engine.schemas.common import Deleted
from highway_engine.schemas.credentials import (
    RunToken,
    RunTokenRequest,
    SecretNames,
    SecretValue,
    TokenList,
    UserToken,
    UserTokenRequest,
)
from highway_engine.service.authorizer import Resource
from highway_engine.service.context import RequestContext, requires

_IN_ONE_CHAT = [p for p in ChatPermission if p is not ChatPermission.START_CONVERSATION]
_GRANTABLE: dict[str, Permission | ChatPermission] = {p: p for p in _IN_ONE_CHAT}
_GRANTABLE |= {p: p for p in Permission}


@requires(Permission.SUBMIT_WORKFLOWS, on=Resource.RUN)
async def issue_run_token(ctx: RequestContext, run_id: str, request: RunTokenRequest) -> RunToken:
    """Make a short-lived token for one run, which is safe to give to a browser.

    By default it can read the conversation, write to it, and decide the agent's tool calls.
    It can be given any of the issuer's own permissions, which apply to the run's children too.
    """
    can_grant = ctx.principal.can_grant
    await ctx.store.runs.get(ctx.tenant_id, run_id)
    permissions = request.permissions or [p for p in _IN_ONE_CHAT if can_grant(p)]
    for name in permissions:
        if name not in _GRANTABLE:
            raise InvalidInput(f"There is no permission {name!r:.80}. Use {', '.join(_GRANTABLE)}.")
        if not can_grant(_GRANTABLE[name]):
            raise Forbidden(f"The token cannot pass on '{name}', which it lacks itself.")
    secret, token = await _issue(ctx, request.ttl_seconds, permissions, run_id=run_id)
    return RunToken(secret, token.id, run_id, token.permissions, token.expires_at)


@requires(Permission.SUBMIT_WORKFLOWS)
async def issue_user_token(
    ctx: RequestContext, user_id: str, request: UserTokenRequest
) -> UserToken:
    """Make a short-lived token for one user, which is safe to give to their browser.

    It starts only the `workflows` named, as that user and with that `context`. It lists, reads and
    continues that user's conversations, and decides the tool calls that are put to the user.
    """
    identity = Identity.of(user_id, request.context)
    permissions = [p for p in ChatPermission if ctx.principal.can_grant(p)]
    secret, token = await _issue(
        ctx, request.ttl_seconds, permissions, identity=identity, workflows=request.workflows
    )
    return UserToken(secret, token.id, user_id, token.workflows, token.expires_at)


@requires(None)
async def get_own_token(ctx: RequestContext) -> Token:
    """Get the caller's own token: whose it is, and its permissions and roles."""
    return await ctx.check_token()


@requires(Permission.MANAGE_TOKENS)
async def list_tokens(ctx: RequestContext) -> TokenList:
    """List the tenant's tokens. Only the first characters of each are stored."""
    return TokenList(await ctx.store.tokens.of_tenant(ctx.tenant_id))


@requires(Permission.MANAGE_TOKENS)
async def revoke_token(ctx: RequestContext, token_id: str) -> Deleted:
    """Revoke a token, and those that it has issued."""
    await ctx.store.tokens.revoke(ctx.tenant_id, token_id)
    return Deleted(token_id)


@requires(Permission.MANAGE_SECRETS)
async def list_secrets(ctx: RequestContext) -> SecretNames:
    """List the names of secrets. Their values are never returned."""
    return SecretNames(await ctx.store.secrets.names(ctx.tenant_id))


@requires(Permission.MANAGE_SECRETS)
async def set_secret(ctx: RequestContext, name: str, request: SecretValue) -> SecretNames:
    """Store or replace a secret."""
    await ctx.store.secrets.put(ctx.tenant_id, name, request.value)
    return SecretNames([name])


@requires(Permission.MANAGE_SECRETS)
async def delete_secret(ctx: RequestContext, name: str) -> Deleted:
    """Delete a secret."""
    if not await ctx.store.secrets.delete(ctx.tenant_id, name):
        raise NotFound(f"There is no secret named '{name}'.")
    return Deleted(name)


async def _issue(
    ctx: RequestContext,
    seconds: int,
    permissions: Iterable[str],
    *,
    run_id: str | None = None,
    identity: Identity = ANONYMOUS,
    workflows: Collection[str] = (),
) -> tuple[str, Token]:
    """The new token has none of its issuer's roles, and ends no later than its issuer."""
    issuer = await ctx.check_token()
    expires_at = min(issuer.expires_at, ctx.store.clock.steady.now() + timedelta(seconds=seconds))
    return await ctx.store.tokens.issue(
        ctx.tenant_id,
        issuer.email,
        expires_at,
        permissions,
        run_id=run_id,
        issued_by=issuer.id,
        identity=identity,
        workflows=workflows,
    )
