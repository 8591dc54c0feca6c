"""Tenants and their API tokens."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from datetime import datetime

import msgspec

from highway_engine.core.access import TOKEN_PREFIX, Permission, Token
from highway_engine.core.clock import Clock
from highway_engine.core.errors import NotFound, Unauthenticated
from highway_engine.core.limits import check_name
from highway_engine.core.runs import ANONYMOUS, Identity
from highway_engine.core.values import decode
from highway_engine.store.database.notifier import TOKENS, Notifier
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.database.shared_reads import BatchedReads

HOW_TO_GET_ONE = "`hwe rbac generate-token` makes a new one."

# A revocation is announced to every process. This bounds the delay if one misses that.
_CACHE_SECONDS = 1.0

# A web page renews its token every few minutes, so each new one deletes expired ones.
_ISSUE = """
with tenant as (insert into tenants (id) values ($1) on conflict do nothing),
expired as (
    delete from tokens where (run_id = $7 or (tenant_id = $1 and user_id = $10))
        and expires_at < now() - interval '1 hour'
)
insert into tokens (
    tenant_id, hash, prefix, email, permissions, expires_at, run_id, issued_by,
    roles, user_id, context, workflows
) values (
    $1, $2, $3, $4, $5, $6, $7, (select coalesce(issued_by, id) from tokens where id = $8),
    $9, $10, $11::text::json, $12
) returning *
"""

# `issued_by` is the first token of a chain, and revoking that revokes the whole chain. It is looked
# up at each use, so a leaked token cannot outlast its revocation by issuing another meanwhile.
_AUTHENTICATE = """
select *, (select revoked_at from tokens where id = t.issued_by) as issuer_revoked_at
from tokens t where hash = any($1)
"""

_OF_TENANT = """
select * from tokens where tenant_id = $1 and run_id is null and user_id is null
order by created_at desc
"""

_REVOKE = """
update tokens set revoked_at = coalesce(revoked_at, now())
where tenant_id = $1 and id = $2 returning id
"""


def _digest(secret: str) -> bytes:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).digest()


def _token_of(row: Row) -> Token:
    ids = {"id": str(row["id"]), "run_id": row["run_id"] and str(row["run_id"])}
    revoked_at = row["revoked_at"] or row.get("issuer_revoked_at")
    context = row["context"] and decode(row["context"])
    return msgspec.convert({**row, **ids, "revoked_at": revoked_at, "context": context}, Token)


class Tokens:
    def __init__(self, db: Database, notifier: Notifier, clock: Clock) -> None:
        self._db = db
        self._notifier = notifier
        self._clock = clock
        self._cache: dict[str, Token] = {}
        self._cache_until = 0.0
        # Every open stream checks its token again as soon as the cache has been cleared.
        self._by_hash = BatchedReads(db, _AUTHENTICATE, "hash")
        notifier.listen(TOKENS, self._clear_cache)

    async def add_tenant(self, tenant_id: str) -> None:
        """For a tenant whose users sign in with no token."""
        sql = "insert into tenants (id) values ($1) on conflict do nothing"
        await self._db.fetch(sql, check_name("A tenant's id", tenant_id))

    async def issue(
        self,
        tenant_id: str,
        email: str,
        expires_at: datetime,
        permissions: Iterable[str] = Permission,
        *,
        run_id: str | None = None,
        issued_by: str | None = None,
        roles: Iterable[str] = (),
        identity: Identity = ANONYMOUS,
        workflows: Iterable[str] = (),
    ) -> tuple[str, Token]:
        """A new token and its record. The tenant is created if it is new."""
        secret = TOKEN_PREFIX + secrets.token_hex(32)
        (row,) = await self._db.fetch(
            _ISSUE,
            check_name("A tenant's id", tenant_id),
            _digest(secret),
            secret[: len(TOKEN_PREFIX) + 6],
            check_name("The email address", email),
            list(permissions),
            expires_at,
            run_id,
            issued_by,
            [check_name("A role", role) for role in roles],
            identity.user_id,
            identity.context_json,
            [check_name("A workflow's name", name) for name in workflows],
        )
        return secret, _token_of(row)

    async def authenticate(self, secret: str) -> Token:
        if time.monotonic() > self._cache_until:
            self._clear_cache()
        cache = self._cache
        if (token := cache.get(secret)) is None:
            row = await self._by_hash.fetchrow(_digest(secret))
            if row is None:
                raise Unauthenticated(f"This server does not know the token. {HOW_TO_GET_ONE}")
            token = cache[secret] = cache.get(secret) or _token_of(row)
        if token.revoked_at:
            raise Unauthenticated(f"The token has been revoked. {HOW_TO_GET_ONE}")
        if token.expires_at <= self._clock.steady.now():
            raise Unauthenticated(
                f"The token expired on {token.expires_at:%Y-%m-%d at %H:%M} UTC. {HOW_TO_GET_ONE}"
            )
        return token

    async def of_tenant(self, tenant_id: str) -> list[Token]:
        """Its tokens, apart from the short-lived ones for single runs and users."""
        return [_token_of(row) for row in await self._db.fetch(_OF_TENANT, tenant_id)]

    async def revoke(self, tenant_id: str, token_id: str) -> None:
        if not await self._db.fetch(_REVOKE, tenant_id, token_id):
            raise NotFound(f"Tenant '{tenant_id}' has no token with the id {token_id}.")
        await self._notifier.notify_now(self._db, TOKENS)

    async def delete_of_user(self, tenant_id: str, user_id: str) -> None:
        sql = "delete from tokens where tenant_id = $1 and user_id = $2"
        await self._db.fetch(sql, tenant_id, user_id)
        await self._notifier.notify_now(self._db, TOKENS)

    def _clear_cache(self) -> None:
        self._cache, self._cache_until = {}, time.monotonic() + _CACHE_SECONDS
