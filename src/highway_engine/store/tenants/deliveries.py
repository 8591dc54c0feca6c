"""The queue of outbound webhooks. The trigger `queue_deliveries` fills it."""

from collections.abc import Mapping

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.schemas.webhooks import Delivery, DeliveryStatus
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.log.reader import event_in

MAX_PAYLOAD_BYTES = 2**20


# The limit is per webhook, so a slow receiver's backlog is never read and delays no other.
# Moving `due_at` is the lease: if the worker dies, the delivery simply falls due again.
# A restored database sends nothing, since the original may have sent it already.
_CLAIM = """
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
            and not exists (select from unhandled_restore)
        order by coalesce(busy.count, 0), d.due_at limit $4
    ))
    returning *
)
select d.id::text, d.attempts as number, w.id::text as webhook_id, w.tenant_id, w.name,
    w.ciphertext, d.run_id::text, d.seq as event_seq, r.workflow_name, r.parent_id::text,
    e.type, e.at, e.seq, e.epoch, e.first_seq, case when e.size <= $6 or e.first_seq is not null
        then whole_payload(e.run_id, e.seq, e.payload, e.shared_text) end as payload
from claimed d join webhooks w on w.id = d.webhook_id join runs r on r.id = d.run_id,
    row_of_event(d.run_id, d.seq) e
"""

# The count of attempts is the fence: a worker whose lease has passed to another matches no row.
_RECORD_OUTCOME = """
update deliveries set status = $3, last_error = $4, due_at = now() + $5 * interval '1 second'
where id = $1 and attempts = $2
"""

_FIND = """
select id::text as delivery_id, run_id::text as workflow_run_id, seq,
    (select type from row_of_event(d.run_id, d.seq)) as event_type,
    status, attempts, nullif(due_at, 'infinity') as next_attempt_at, last_error, created_at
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
    event = event_in(row, row["event_seq"])
    fits = row["payload"] is not None and len(event.data) <= MAX_PAYLOAD_BYTES
    data = {
        "workflow_run_id": row["run_id"],
        "workflow_name": row["workflow_name"],
        "parent_run_id": row["parent_id"],
        "seq": event.seq,
        "payload": msgspec.Raw(event.data) if fits else None,
        "payload_omitted": not fits,
    }
    message = {"type": event.type, "timestamp": event.at, "data": data}
    return msgspec.convert({**row, "message": message}, DeliveryAttempt)


class Deliveries:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def claim(
        self, busy: Mapping[str, int], per_webhook: int, limit: int, lease_seconds: float
    ) -> list[DeliveryAttempt]:
        """`busy` counts the attempts that the caller has under way, by webhook."""
        rows = await self._db.fetch(
            _CLAIM,
            list(busy),
            list(busy.values()),
            per_webhook,
            limit,
            lease_seconds,
            MAX_PAYLOAD_BYTES,
        )
        return [_attempt_of(row) for row in rows]

    async def record_outcome(
        self, attempt: DeliveryAttempt, error: str | None, retry_seconds: float | None
    ) -> None:
        status = "delivered" if error is None else "failed" if retry_seconds is None else "pending"
        await self._db.fetch(
            _RECORD_OUTCOME, attempt.id, attempt.number, status, error, retry_seconds
        )

    async def find(
        self, webhook_id: str, status: DeliveryStatus | None, limit: int, offset: int
    ) -> list[Delivery]:
        rows = await self._db.fetch(_FIND, webhook_id, status, limit, offset)
        return [Delivery(**row) for row in rows]

    async def retry_failed(self, webhook_id: str) -> int:
        return int(await self._db.fetchval(_RETRY, webhook_id))
