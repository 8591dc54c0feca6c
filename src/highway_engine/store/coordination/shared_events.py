"""Events that one run emits and any run of its tenant may wait for.

The emitter and the listener each write their own row before they read the other's, so at least
one of them sees the other. An event goes to every run that had begun by then. A run that began
later gets it only if no other run has taken it.
"""

import asyncio
from contextlib import suppress

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, LimitExceeded, NotFound
from highway_engine.core.events import EventType, LogEvent
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.store.database.locks import LOCK_TIMEOUT, when_unlocked
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.runs.control import RunControl

# The lock makes the ids of one name commit in order, so that no listener passes over an event.
# A run that is waiting takes it here and now, however long its worker needs to wake.
_EMIT = f"""
with turn as (select pg_advisory_xact_lock(hashtextextended($1 || '/' || $2, 0)))
insert into shared_events (tenant_id, name, run_id, key, payload, emitted_at, taken_at)
select $1, $2, $3, $4, $5, $6, (
    select $6::timestamptz from event_listeners l join runs r on r.id = l.run_id
    where (l.tenant_id, l.name) = ($1, $2) and r.ended_at is null and 'wait_started' = (
        select type from events where run_id = l.run_id and strpos(name, l.bell) > 0
            and type in ('wait_started', 'wait_completed', 'wait_cancelled')
        order by seq desc limit 1
    ) limit 1
) from turn where {LOCK_TIMEOUT} on conflict do nothing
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

# The time of its creation tells a run from a deleted one that had the same id.
_RUN = "select id, created_at, coalesce(began_at, created_at) as began_at from runs where id = $3"
_IS_OWN = "(e.taken_by, e.taken_at) = (run.id, run.created_at)"
_EARLIER = """select e.id from shared_events e, run
    where (e.tenant_id, e.name) = ($1, $2) and e.id > $4 and e.emitted_at < run.began_at"""
_LAST = "order by e.id desc limit 1"

# A listener starts with the last event from before its run began that no other run has taken, and
# goes on with those since, in order.
_NEXT = f"""
with run as ({_RUN}), earlier as (
    select max(id) as id from (
        ({_EARLIER} and e.taken_at is null {_LAST}) union all ({_EARLIER} and {_IS_OWN} {_LAST})
    ) free where not $5
)
select e.id, e.payload, earlier.id is null as is_new from shared_events e, earlier
where e.id = coalesce(earlier.id, (
    select min(id) from shared_events
    where (tenant_id, name) = ($1, $2) and id > coalesce(({_EARLIER} {_LAST}), $4)
))
"""

_TAKE = f"""
with run as ({_RUN})
update shared_events e set (taken_by, taken_at) = (run.id, run.created_at) from run
where (e.tenant_id, e.id) = ($1, $2) and (e.taken_at is null or {_IS_OWN}) returning true
"""


class SharedEvents:
    def __init__(self, db: Database, control: RunControl, clock: Clock) -> None:
        self._db = db
        self._control = control
        self._clock = clock

    async def emit(self, run: RunInfo, name: str, payload: Json, key: str) -> None:
        tenant_id, now = run.tenant_id, self._clock.now()
        event = tenant_id, name, run.id, key, encode(payload), now
        await when_unlocked(run.id, self._db.fetch, _EMIT, *event)
        if listeners := await self._db.fetch(_LISTENERS, tenant_id, name):
            await asyncio.gather(*(self._ring(tenant_id, listener) for listener in listeners))
            await self._db.fetch(_RUNG, tenant_id, name, [row["token"] for row in listeners])

    async def next(
        self, run: RunInfo, name: str, bell: str, after: int, only_new: bool
    ) -> JsonObject | None:
        await when_unlocked(run.id, self._db.fetch, _LISTEN, run.id, bell, run.tenant_id, name)
        while row := await self._db.fetchrow(_NEXT, run.tenant_id, name, run.id, after, only_new):
            if await self._db.fetchval(_TAKE, run.tenant_id, row["id"], run.id) or row["is_new"]:
                break
        else:
            return None
        stop_listening = "delete from event_listeners where (run_id, bell) = ($1, $2)"
        await self._db.fetch(stop_listening, run.id, bell)
        return {"id": row["id"], "payload": decode(row["payload"])}

    async def _ring(self, tenant_id: str, listener: Row) -> None:
        bell = listener["bell"]
        event = LogEvent.of(EventType.SIGNAL_RECEIVED, {"name": bell, "payload": None}, bell)
        with suppress(
            Conflict, NotFound, LimitExceeded
        ):  # one run's state is not the emitter's fault
            await self._control.send(tenant_id, listener["run_id"], event, str(listener["token"]))
