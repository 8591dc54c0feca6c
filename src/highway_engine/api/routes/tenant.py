"""What belongs to a tenant as a whole: its tokens, secrets and model usage."""

from datetime import datetime, timedelta
from typing import Annotated

import msgspec

from highway_engine.api.routes.runs import Deleted
from highway_engine.api.routing import Call, route
from highway_engine.core import clock
from highway_engine.core.access import ChatPermission, Permission, Token
from highway_engine.core.errors import Forbidden, InvalidInput, NotFound
from highway_engine.schemas.usage import ModelUsage

_GRANTABLE: dict[str, Permission | ChatPermission] = {
    **{permission: permission for permission in ChatPermission},
    **{permission: permission for permission in Permission},
}


class RunTokenRequest(msgspec.Struct, forbid_unknown_fields=True):
    ttl_seconds: Annotated[int, msgspec.Meta(ge=1, le=86400)] = 900
    permissions: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    """By default `read_conversation`, `write_conversation` and `confirm_tool_calls`."""


class RunToken(msgspec.Struct):
    token: str
    token_id: str
    """Its decisions are recorded as `run-token:` and this."""
    workflow_run_id: str
    permissions: list[str]
    expires_at: datetime


class TokenList(msgspec.Struct):
    tokens: list[Token]


class SecretValue(msgspec.Struct):
    value: Annotated[str, msgspec.Meta(min_length=1, max_length=65536)]


class SecretNames(msgspec.Struct):
    secrets: list[str]


class UsageQuery(msgspec.Struct):
    days: Annotated[int, msgspec.Meta(ge=1, le=3650)] = 30


class TenantUsage(msgspec.Struct):
    daily_token_limit: int | None
    tokens_today: int
    usage: list[ModelUsage]


@route("POST", "/workflows/{run_id}/tokens", Permission.SUBMIT_WORKFLOWS, status=201)
async def issue_run_token(call: Call, run_id: str, body: RunTokenRequest) -> RunToken:
    """Make a short-lived token for one run, fit to hand to a browser.

    By default it reads the conversation, writes to it, and says yes or no to the agent's calls.
    Any of the issuer's own permissions can be asked for, and holds for the run's children too.
    """
    issuer = call.token
    await call.store.runs.get(call.tenant_id, run_id)
    permissions = body.permissions or [p for p in ChatPermission if issuer.can_grant(p)]
    for name in permissions:
        if name not in _GRANTABLE:
            raise InvalidInput(f"There is no permission {name!r:.80}. Use {', '.join(_GRANTABLE)}.")
        if not issuer.can_grant(_GRANTABLE[name]):
            raise Forbidden(f"The token cannot pass on '{name}', which it lacks itself.")
    expires_at = min(issuer.expires_at, clock.steady.now() + timedelta(seconds=body.ttl_seconds))
    secret, token = await call.store.tokens.issue(
        call.tenant_id, issuer.email, expires_at, permissions, run_id=run_id, issued_by=issuer.id
    )
    return RunToken(secret, token.id, run_id, token.permissions, expires_at)


@route("GET", "/tokens", Permission.MANAGE_TOKENS)
async def list_tokens(call: Call) -> TokenList:
    """List the tenant's tokens. Only their first characters are known."""
    return TokenList(await call.store.tokens.of_tenant(call.tenant_id))


@route("DELETE", "/tokens/{token_id}", Permission.MANAGE_TOKENS)
async def revoke_token(call: Call, token_id: str) -> Deleted:
    """Revoke a token, and those that it has issued."""
    await call.store.tokens.revoke(call.tenant_id, token_id)
    return Deleted(token_id)


@route("GET", "/secrets", Permission.MANAGE_SECRETS)
async def list_secrets(call: Call) -> SecretNames:
    """List the names of secrets. No route gives their values."""
    return SecretNames(await call.store.secrets.names(call.tenant_id))


@route("PUT", "/secrets/{name:path}", Permission.MANAGE_SECRETS)
async def set_secret(call: Call, name: str, body: SecretValue) -> SecretNames:
    """Store or replace a secret."""
    await call.store.secrets.put(call.tenant_id, name, body.value)
    return SecretNames([name])


@route("DELETE", "/secrets/{name:path}", Permission.MANAGE_SECRETS)
async def delete_secret(call: Call, name: str) -> Deleted:
    """Delete a secret."""
    if not await call.store.secrets.delete(call.tenant_id, name):
        raise NotFound(f"There is no secret named '{name}'.")
    return Deleted(name)


@route("GET", "/usage", Permission.VIEW_WORKFLOWS)
async def get_usage(call: Call, query: UsageQuery) -> TenantUsage:
    """Get model calls and tokens by day (UTC) and model."""
    limit, used = await call.store.usage.budget(call.tenant_id)
    return TenantUsage(limit, used, await call.store.usage.of_tenant(call.tenant_id, query.days))
