"""Tenants' webhooks."""

import msgspec

from highway_engine.core.errors import LimitExceeded, NotFound
from highway_engine.core.values import encode
from highway_engine.schemas.webhooks import Webhook, WebhookSpec
from highway_engine.store.database.pool import Database
from highway_engine.store.tenants.secrets import Secrets

MAX_WEBHOOKS = 20

_FIELDS = """name, origin, event_types, workflow_name, signal_name, run_id_field, is_active,
    id::text as webhook_id, tenant_id, created_at"""

_PUT = f"""
insert into webhooks (
    tenant_id, ciphertext,
    name, origin, event_types, workflow_name, signal_name, run_id_field, is_active
)
select $1, $2, $3, $4, $5, $6, $7, $8, true
where (select count(*) from webhooks where tenant_id = $1 and name <> $3) < {MAX_WEBHOOKS}
on conflict (tenant_id, name) do update set
    (ciphertext, origin, event_types, workflow_name, signal_name, run_id_field)
        = ($2, $4, $5, $6, $7, $8)
returning {_FIELDS}
"""

# It stops all writers until it has its lock, so it gives up rather than wait for long.
_START_QUEUEING = """
do $$ begin
    if not exists (select from pg_trigger where tgfoid = 'queue_deliveries'::regproc) then
        set local lock_timeout = '2s';
        create or replace trigger queue_deliveries after insert on events
            referencing new table as written for each statement execute function queue_deliveries();
    end if;
end $$
"""

_WHICH = "tenant_id = $1 and name = $2"

_DELETE = f"""
with gone as (delete from webhooks where {_WHICH} returning {_FIELDS}),
    queue as (delete from deliveries where webhook_id = (select webhook_id::uuid from gone))
select * from gone
"""


class WebhookSecrets(msgspec.Struct):
    secrets: list[str]
    url: str


class Webhooks:
    def __init__(self, db: Database, secrets: Secrets) -> None:
        self._db = db
        self._secrets = secrets

    async def put(
        self, tenant_id: str, wiring: WebhookSpec, confidential: WebhookSecrets
    ) -> Webhook:
        """Create the webhook, or change the one with its name. A paused one stays paused."""
        if wiring.event_types:
            await self._db.fetch(_START_QUEUEING)
        sealed = self._secrets.encrypt(encode(confidential), [tenant_id, "webhook", wiring.name])
        row = await self._db.fetchrow(_PUT, tenant_id, sealed, *msgspec.structs.astuple(wiring))
        if row is None:
            raise LimitExceeded(f"A tenant has at most {MAX_WEBHOOKS} webhooks. Delete one first.")
        return Webhook(*row)

    async def get(self, tenant_id: str, name: str) -> Webhook:
        return await self._one(f"select {_FIELDS} from webhooks where {_WHICH}", tenant_id, name)

    async def set_active(self, tenant_id: str, name: str, is_active: bool) -> Webhook:
        sql = f"update webhooks set is_active = $3 where {_WHICH} returning {_FIELDS}"
        return await self._one(sql, tenant_id, name, is_active)

    async def pause(self, webhook_id: str) -> None:
        await self._db.fetch("update webhooks set is_active = false where id = $1", webhook_id)

    async def delete(self, tenant_id: str, name: str) -> Webhook:
        return await self._one(_DELETE, tenant_id, name)

    async def of_tenant(self, tenant_id: str) -> list[Webhook]:
        sql = f"select {_FIELDS} from webhooks where tenant_id = $1 order by name"
        return [Webhook(*row) for row in await self._db.fetch(sql, tenant_id)]

    async def secrets_of(self, tenant_id: str, name: str) -> list[str]:
        sql = f"select ciphertext from webhooks where {_WHICH}"
        sealed = await self._db.fetchval(sql, tenant_id, name)
        return self.decrypt(tenant_id, name, sealed).secrets if sealed else []

    async def inbound(self, webhook_id: str) -> tuple[Webhook, list[str]]:
        """An inbound webhook of any tenant, and its secrets."""
        sql = f"select ciphertext, {_FIELDS} from webhooks where id = $1 and event_types is null"
        if (row := await self._db.fetchrow(sql, webhook_id)) is None:
            raise NotFound(f"There is no inbound webhook {webhook_id}.")
        sealed, *fields = row
        webhook = Webhook(*fields)
        return webhook, self.decrypt(webhook.tenant_id, webhook.name, sealed).secrets

    def decrypt(self, tenant_id: str, name: str, sealed: bytes) -> WebhookSecrets:
        text = self._secrets.decrypt(sealed, [tenant_id, "webhook", name])
        return msgspec.json.decode(text, type=WebhookSecrets)

    async def _one(self, sql: str, tenant_id: str, name: str, *args: object) -> Webhook:
        if (row := await self._db.fetchrow(sql, tenant_id, name, *args)) is None:
            raise NotFound(f"There is no webhook '{name}'. `GET /webhooks` lists this tenant's.")
        return Webhook(*row)
