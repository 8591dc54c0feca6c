"""What the database knows of whether each worker lives: its heartbeat and its advisory lock.

The lock goes with the process, so a kill shows at once; the heartbeat covers a frozen process or a
lost host. But the lock also goes in an outage, so its loss counts only if `worker_locks` says that
it was held after the last one. Behind a pooler there is no lock, and the heartbeat has to do alone.
"""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import asyncpg

from highway_engine.store.database.pool import outages
from highway_engine.store.database.sessions import Session

LEASE_SECONDS = 10

_LOCK_SPACE = 0x687765

_LOCKED = f"""exists (
    select from pg_locks where locktype = 'advisory' and classid = {_LOCK_SPACE} and objid = w.id
        and objsubid = 2 and database = (select oid from pg_database where datname = current_database())
)"""  # noqa: E501

# Good enough to count workers by. It trusts the database's clock, so nobody is judged by it.
SEEMS_ALIVE = f"""(
    heartbeat_at >= now() - interval '{LEASE_SECONDS} seconds' and (not uses_lock or {_LOCKED})
)"""

# How far the running workers' clocks are behind the database's, for a process that starts.
OTHERS_BEHIND = f"""coalesce((
    select percentile_disc(0.5) within group (order by clock_behind) from workers
    where heartbeat_at between now() - interval '{LEASE_SECONDS} seconds' and clock_timestamp()
), 0)"""

# For whoever has seen an outage. Each worker's next heartbeat puts its row back.
FORGET_LOCKS = """
delete from worker_locks
where worker_id in (select worker_id from worker_locks for update skip locked)
"""

# The lock is taken before the row is visible, so no other worker can see it unlocked.
_REGISTER = f"""
insert into workers (name, runtime, uses_lock, process) values ($1, $2, $3, $4)
returning id, case when uses_lock then pg_try_advisory_lock({_LOCK_SPACE}, id) end
"""

# It matches the name too, since a promoted replica may give a worker's id to another.
# Only a session that holds the lock may say so: an earlier, silent one could still have it.
_HEARTBEAT = f"""
with beat as (
    update workers set heartbeat_at = now(), clock_behind = $3 where id = $1 and name = $2
    returning id, case when $4 or not uses_lock then $4
        else pg_try_advisory_lock({_LOCK_SPACE}, id) end as has_lock
), noted as (
    insert into worker_locks select id, pg_postmaster_start_time() from beat where has_lock
    on conflict do nothing
)
select has_lock from beat
"""

_STAND_IN = "update workers set heartbeat_at = now() where id = $1 and name = $2"

_PEERS = f"""
select id, heartbeat_at, process, uses_lock and not {_LOCKED}, exists (
    select from worker_locks
    where worker_id = w.id and server_started_at = pg_postmaster_start_time()
)
from workers w where id <> $1
"""

# Rows that a stuck transaction holds are skipped; the worker's own row goes once none is left.
_RELEASE = """
with released as (
    update runs set owner = null, epoch = epoch + 1,
        crashes = crashes + (status = 'running' and $2)::int
    where id in (select id from runs where owner = $1 for no key update skip locked)
    returning id
)
delete from workers
where id = $1 and (select count(*) from released) = (select count(*) from runs where owner = $1)
"""


class Peer(NamedTuple):
    id: int
    heartbeat_at: datetime
    process: str | None
    lacks_lock: bool
    had_lock: bool
    """It has held its lock since the last outage that anybody knows of."""


class WorkerLease:
    """A worker's sign of life, on a session that is its own."""

    def __init__(self, session: Session, name: str) -> None:
        self.session = session
        self._name = name
        self._has_lock = False

    async def register(self, runtime: str, process: str | None, clock_behind: float) -> int:
        uses_lock = not self.session.is_pooled
        with outages:
            (row,) = await self.session.fetch(_REGISTER, self._name, runtime, uses_lock, process)
        self._has_lock = bool(row[1])
        await self.heartbeat(row[0], clock_behind)
        return int(row[0])

    async def heartbeat(self, worker_id: int, clock_behind: float) -> bool:
        """False if the worker has been given up for dead."""
        with outages:
            row = await self.session.fetchrow(
                _HEARTBEAT, worker_id, self._name, clock_behind, self._has_lock
            )
        self._has_lock = bool(row and row[0])
        return row is not None

    async def heartbeat_by_proxy(self, worker_id: int) -> None:
        """A heartbeat on behalf of the worker, which keeps its lock itself."""
        with outages:
            await self.session.execute(_STAND_IN, worker_id, self._name)

    async def note_outage(self) -> None:
        with outages:
            await self.session.execute(FORGET_LOCKS)

    async def take_over_from(self, former: Session) -> None:
        """Free the lock that the worker's last session may hold, without that seeming a death."""
        await self.note_outage()
        former.terminate()
        with outages:
            await self.session.end_on_server([former])

    async def peers(self, worker_id: int) -> list[Peer]:
        with outages:
            return [Peer(*row) for row in await self.session.fetch(_PEERS, worker_id)]

    async def release_all(self, worker_id: int, *, crashed: bool) -> None:
        # A claim may land meanwhile. Then the worker is found dead again a moment later.
        with outages, suppress(asyncpg.ForeignKeyViolationError):
            await self.session.execute(_RELEASE, worker_id, crashed)
