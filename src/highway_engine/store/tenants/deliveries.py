"""The queue of outbound webhooks. The trigger `queue_deliveries` fills it."""

from collections.abc import Mapping

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.schemas.webhooks import Delivery, DeliveryStatus
from highway_engine.store.database.pool import Database, Row

MAX_PAYLOAD_BYTES = 2**20


# Each webhook has its own share, so a slow receiver's backlog is never read and delays no other.
# Moving `due_at` is the lease: if the worker dies, the delivery simply falls due again.
_CLAIM = f"""
with claimed as (
    update deliveries set attempts = attempts + 1, due_at = now() + $5 * interval '1 second'
    where id = any(array(
        select d.id from webhooks w
        left join unnest($1::uuid[], $2::int[]) as busy (id, count) using (id), lateral (
            select id, due_at from deliveries where webhook_id = w.id and due_at <= now()
            order by due_at limit greatest($3 - coalesce(busy.count, 0), 0)
            for no key update skip locked
        ) d
        where w.is_active and w.event_types is not null
        order by coalesce(busy.count, 0), d.due_at limit $4
    ))
    returning *
)
select d.id::text, d.attempts, w.id::text, w.tenant_id, w.name, w.ciphertext,
    e.type, e.at, e.run_id::text as run_id, e.seq, r.workflow_name, r.parent_id::text as parent_id,
    case when octet_length(e.payload::text) <= {MAX_PAYLOAD_BYTES} then e.payload end as payload
from claimed d join webhooks w on w.id = d.webhook_id join runs r on r.id = d.run_id
    join events e using (run_id, seq)
"""

# The count of attempts is the fence: a worker whose lease has passed to another matches no row.
_SETTLE = """
update deliveries set status = $3, last_error = $4, due_at = now() + $5 * interval '1 second'
where id = $1 and attempts = $2
"""

_FIND = """
select id::text, run_id::text, seq,
    (select type from events where run_id = d.run_id and seq = d.seq),
    status, attempts, nullif(due_at, 'infinity'), last_error, created_at
from deliveries d where webhook_id = $1 and status = coalesce($2, status)
order by created_at desc, id limit $3 offset $4
"""

_RETRY = """
with retried as (
    update deliveries set status = 'pending', attempts = 0, due_at = now()
    where webhook_id = $1 and status = 'failed' returning id
)
select count(*) from retried
"""


class DeliveryAttempt(msgspec.Struct):
    id: str
    number: int
    webhook_id: str
    tenant_id: str
    name: str
    ciphertext: bytes
    message: JsonObject


def _attempt_of(row: Row) -> DeliveryAttempt:
    data = {
        "workflow_run_id": row["run_id"],
        "workflow_name": row["workflow_name"],
        "parent_run_id": row["parent_id"],
        "seq": row["seq"],
        "payload": row["payload"] and msgspec.Raw(row["payload"]),
        "payload_omitted": row["payload"] is None,
    }
    message = {"type": row["type"], "timestamp": row["at"], "data": data}
    return DeliveryAttempt(row[0], row[1], row[2], row[3], row[4], row[5], message)


class Deliveries:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def claim(
        self, busy: Mapping[str, int], per_webhook: int, limit: int, lease_seconds: float
    ) -> list[DeliveryAttempt]:
        """`busy` counts the attempts that the caller has under way, by webhook."""
        rows = await self._db.fetch(
            _CLAIM, list(busy), list(busy.values()), per_webhook, limit, lease_seconds
        )
        return [_attempt_of(row) for row in rows]

    async def record_outcome(
        self, attempt: DeliveryAttempt, error: str | None, pause: float | None
    ) -> None:
        status = "delivered" if error is None else "failed" if pause is None else "pending"
        await self._db.fetch(_SETTLE, attempt.id, attempt.number, status, error, pause)

    async def find(
        self, webhook_id: str, status: DeliveryStatus | None, limit: int, offset: int
    ) -> list[Delivery]:
        rows = await self._db.fetch(_FIND, webhook_id, status, limit, offset)
        return [Delivery(*row) for row in rows]

    async def retry_failed(self, webhook_id: str) -> int:
        return int(await self._db.fetchval(_RETRY, webhook_id))
