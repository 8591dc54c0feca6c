"""Events that one run emits and any run of its tenant may wait for.

The emitter and the listener each write their own row before they read the other's, so at least
one of them sees the other. An event goes to every run that had begun by then. A run that began
later gets it only if no other run has taken it.
"""

import asyncio
from contextlib import suppress

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, LimitExceeded, NotFound
from highway_engine.core.events import LogEvent, SignalReceived
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.runs.control import RunControl

# The lock makes the ids of one name commit in order, so that no listener skips an event.
# If a run is waiting, the event counts as taken at once, however long that run needs to wake.
_EMIT = """
with lock as (select pg_advisory_xact_lock(hashtextextended($1 || '/' || $2, 0)))
insert into shared_events (tenant_id, name, run_id, key, payload, emitted_at, taken_at)
select $1, $2, $3, $4, $5, $6, (
    select $6::timestamptz from event_listeners l join runs r on r.id = l.run_id
    where (l.tenant_id, l.name) = ($1, $2) and r.ended_at is null and 'wait_started' = (
        select type from events where run_id = l.run_id and strpos(name, l.bell) > 0
            and type in ('wait_started', 'wait_completed', 'wait_cancelled')
        order by seq desc limit 1
    ) limit 1
) from lock where (select set_lock_timeout()) on conflict do nothing
"""

# `bell` is the name of the signal that wakes the listener.
_LISTENERS = """
select run_id::text, bell as signal, token from event_listeners where (tenant_id, name) = ($1, $2)
"""

_LISTEN = """
insert into event_listeners (run_id, bell, tenant_id, name)
select $1, $2, $3, $4 where (select set_lock_timeout())
on conflict (run_id, bell) do update set token = excluded.token
"""

_DELETE_WOKEN = "delete from event_listeners where (tenant_id, name) = ($1, $2) and token = any($3)"

# A listener starts with the last event from before its run began that no other run has taken,
# unless it wants only new ones ($5). It continues with the events since then, in order.
# `taken_at` is when the taker was created, which tells it from a deleted run with the same id.
_NEXT = """
with run as (
    select id, created_at, coalesce(began_at, created_at) as began_at from runs where id = $3
), earlier as not materialized (
    select e.id, e.taken_by, e.taken_at from shared_events e, run
    where (e.tenant_id, e.name) = ($1, $2) and e.id > $4 and e.emitted_at < run.began_at
), available as (
    select greatest(
        (select id from earlier where taken_at is null order by id desc limit 1),
        (
            select e.id from earlier e, run where (taken_by, taken_at) = (run.id, run.created_at)
            order by e.id desc limit 1
        )
    ) as id where not $5
)
select id, payload, (select id from available) is null as is_new from shared_events
where id = coalesce((select id from available), (
    select min(id) from shared_events where (tenant_id, name) = ($1, $2)
        and id > coalesce((select id from earlier order by id desc limit 1), $4)
))
"""

_TAKE = """
update shared_events e set (taken_by, taken_at) = (run.id, run.created_at) from runs run
where (e.tenant_id, e.id) = ($1, $2) and run.id = $3
    and (e.taken_at is null or (e.taken_by, e.taken_at) = (run.id, run.created_at))
returning true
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
            await asyncio.gather(*(self._wake(tenant_id, listener) for listener in listeners))
            await self._db.fetch(
                _DELETE_WOKEN, tenant_id, name, [row["token"] for row in listeners]
            )

    async def next(
        self, run: RunInfo, name: str, signal: str, after: int, only_new: bool
    ) -> JsonObject | None:
        """The next event after the id `after`. If there is none yet, its emitter sends `signal`."""
        await when_unlocked(run.id, self._db.fetch, _LISTEN, run.id, signal, run.tenant_id, name)
        while row := await self._db.fetchrow(_NEXT, run.tenant_id, name, run.id, after, only_new):
            if await self._db.fetchval(_TAKE, run.tenant_id, row["id"], run.id) or row["is_new"]:
                break
        else:
            return None
        stop_listening = "delete from event_listeners where (run_id, bell) = ($1, $2)"
        await self._db.fetch(stop_listening, run.id, signal)
        return {"id": row["id"], "payload": decode(row["payload"])}

    async def _wake(self, tenant_id: str, listener: Row) -> None:
        event = LogEvent.new(SignalReceived(listener["signal"], None))
        # A listener that has ended, or whose inbox is full, must not fail the emitter.
        with suppress(Conflict, NotFound, LimitExceeded):
            await self._control.send(tenant_id, listener["run_id"], event, str(listener["token"]))
