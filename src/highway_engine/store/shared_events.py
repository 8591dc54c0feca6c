"""Events that one run emits and any run of its tenant may wait for.

The emitter and the listener each write their own row before they read the other's, so at least
one of them sees the other.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from highway_engine.core.errors import Conflict, LimitExceeded, NotFound
from highway_engine.core.events import Entry, EventType
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.store.control import Control
from highway_engine.store.database import Database, Row
from highway_engine.store.locks import LOCK_TIMEOUT, when_unlocked

# The lock makes the ids of one name commit in order, so that no listener passes over an event.
_EMIT = f"""
with turn as (select pg_advisory_xact_lock(hashtextextended($1 || '/' || $2, 0)))
insert into shared_events (tenant_id, name, run_id, key, payload, emitted_at)
select $1, $2, $3, $4, $5, $6 from turn where {LOCK_TIMEOUT} on conflict do nothing
"""

_LISTENERS = (
    "select run_id::text, bell, token from event_listeners where (tenant_id, name) = ($1, $2)"
)

_LISTEN = f"""
insert into event_listeners (run_id, bell, tenant_id, name)
select $1, $2, $3, $4 where {LOCK_TIMEOUT}
on conflict (run_id, bell) do update set token = excluded.token
"""

_RUNG = "delete from event_listeners where (tenant_id, name) = ($1, $2) and token = any($3)"

# A new listener starts at the last event from before its run began, or just after that one.
_NEXT = """
select id, payload from shared_events
where (tenant_id, name) = ($1, $2) and id > case when $3::bigint > 0 then $3 else coalesce((
    select id - $4::int from shared_events
    where (tenant_id, name) = ($1, $2) and emitted_at < (select created_at from runs where id = $5)
    order by id desc limit 1
), 0) end
order by id limit 1
"""


class SharedEvents:
    def __init__(self, db: Database, control: Control) -> None:
        self._db = db
        self._control = control

    async def emit(self, run: RunInfo, name: str, payload: Json, key: str) -> None:
        tenant_id, now = run.tenant_id, datetime.now(UTC)
        event = tenant_id, name, run.id, key, encode(payload), now
        await when_unlocked(run.id, self._db.fetch, _EMIT, *event)
        if listeners := await self._db.fetch(_LISTENERS, tenant_id, name):
            await asyncio.gather(*(self._ring(tenant_id, listener) for listener in listeners))
            await self._db.fetch(_RUNG, tenant_id, name, [row["token"] for row in listeners])

    async def next(
        self, run: RunInfo, name: str, bell: str, after: int, only_new: bool
    ) -> JsonObject | None:
        await when_unlocked(run.id, self._db.fetch, _LISTEN, run.id, bell, run.tenant_id, name)
        row = await self._db.fetchrow(_NEXT, run.tenant_id, name, after, int(not only_new), run.id)
        if row is None:
            return None
        stop_listening = "delete from event_listeners where (run_id, bell) = ($1, $2)"
        await self._db.fetch(stop_listening, run.id, bell)
        return {"id": row["id"], "payload": decode(row["payload"])}

    async def _ring(self, tenant_id: str, listener: Row) -> None:
        bell = listener["bell"]
        entry = Entry.of(EventType.SIGNAL_RECEIVED, {"name": bell, "payload": None}, bell)
        with suppress(
            Conflict, NotFound, LimitExceeded
        ):  # one run's state is not the emitter's fault
            await self._control.send(tenant_id, listener["run_id"], entry, str(listener["token"]))
