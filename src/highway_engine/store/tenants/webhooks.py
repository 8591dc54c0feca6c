"""Tenants' webhooks."""

import msgspec

from highway_engine.core.errors import LimitExceeded, NotFound
from highway_engine.core.values import encode
from highway_engine.schemas.webhooks import Webhook, WebhookSpec
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.tenants.secrets import Secrets

MAX_WEBHOOKS = 20

_PUT = """
insert into webhooks (
    tenant_id, name, ciphertext, origin, event_types, workflow_name, signal_name, run_id_field,
    is_active
)
select $1, $2, $3, $4, $5, $6, $7, $8, true
where (select count(*) from webhooks where tenant_id = $1 and name <> $2) < $9
on conflict (tenant_id, name) do update set
    (ciphertext, origin, event_types, workflow_name, signal_name, run_id_field)
        = ($3, $4, $5, $6, $7, $8)
returning *
"""

# Creating the trigger blocks all writers while it waits for its lock, so it gives up early.
_START_QUEUEING = """
do $$ begin
    if not exists (select from pg_trigger where tgfoid = 'queue_deliveries'::regproc) then
        set local lock_timeout = '2s';
        create or replace trigger queue_deliveries after insert on events
            referencing new table as written for each statement execute function queue_deliveries();
    end if;
end $$
"""

_DELETE = """
with deleted as (delete from webhooks where tenant_id = $1 and name = $2 returning *),
    queue as (delete from deliveries where webhook_id = (select id from deleted))
select * from deleted
"""


class WebhookSecrets(msgspec.Struct):
    """The part of a webhook that is stored encrypted."""

    secrets: list[str]
    url: str


def _webhook_of(row: Row) -> Webhook:
    return msgspec.convert({**row, "webhook_id": str(row["id"])}, Webhook)


class Webhooks:
    def __init__(self, db: Database, secrets: Secrets) -> None:
        self._db = db
        self._secrets = secrets

    async def put(self, tenant_id: str, spec: WebhookSpec, secrets: WebhookSecrets) -> Webhook:
        """Create the webhook, or change the one with its name. A paused one stays paused."""
        if spec.event_types:
            await self._db.fetch(_START_QUEUEING)
        row = await self._db.fetchrow(
            _PUT,
            tenant_id,
            spec.name,
            self._secrets.encrypt(encode(secrets), [tenant_id, "webhook", spec.name]),
            spec.origin,
            spec.event_types,
            spec.workflow_name,
            spec.signal_name,
            spec.run_id_field,
            MAX_WEBHOOKS,
        )
        if row is None:
            raise LimitExceeded(f"A tenant has at most {MAX_WEBHOOKS} webhooks. Delete one first.")
        return _webhook_of(row)

    async def get(self, tenant_id: str, name: str) -> Webhook:
        sql = "select * from webhooks where tenant_id = $1 and name = $2"
        return await self._one(sql, tenant_id, name)

    async def set_active(self, tenant_id: str, name: str, is_active: bool) -> Webhook:
        sql = "update webhooks set is_active = $3 where tenant_id = $1 and name = $2 returning *"
        return await self._one(sql, tenant_id, name, is_active)

    async def pause(self, webhook_id: str) -> None:
        await self._db.fetch("update webhooks set is_active = false where id = $1", webhook_id)

    async def delete(self, tenant_id: str, name: str) -> Webhook:
        return await self._one(_DELETE, tenant_id, name)

    async def of_tenant(self, tenant_id: str) -> list[Webhook]:
        sql = "select * from webhooks where tenant_id = $1 order by name"
        return [_webhook_of(row) for row in await self._db.fetch(sql, tenant_id)]

    async def secrets_of(self, tenant_id: str, name: str) -> list[str]:
        sql = "select ciphertext from webhooks where tenant_id = $1 and name = $2"
        ciphertext = await self._db.fetchval(sql, tenant_id, name)
        return self.decrypt(tenant_id, name, ciphertext).secrets if ciphertext else []

    async def inbound(self, webhook_id: str) -> tuple[Webhook, list[str]]:
        """An inbound webhook of any tenant, and its secrets."""
        sql = "select * from webhooks where id = $1 and event_types is null"
        if (row := await self._db.fetchrow(sql, webhook_id)) is None:
            raise NotFound(f"There is no inbound webhook {webhook_id}.")
        webhook = _webhook_of(row)
        return webhook, self.decrypt(webhook.tenant_id, webhook.name, row["ciphertext"]).secrets

    def decrypt(self, tenant_id: str, name: str, ciphertext: bytes) -> WebhookSecrets:
        text = self._secrets.decrypt(ciphertext, [tenant_id, "webhook", name])
        return msgspec.json.decode(text, type=WebhookSecrets)

    async def _one(self, sql: str, tenant_id: str, name: str, *args: object) -> Webhook:
        if (row := await self._db.fetchrow(sql, tenant_id, name, *args)) is None:
            raise NotFound(f"There is no webhook '{name}'. `GET /webhooks` lists this tenant's.")
        return _webhook_of(row)
