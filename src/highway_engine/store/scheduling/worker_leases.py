"""What the database knows about whether each worker is alive: its heartbeat and its advisory lock.

The lock is released when the process ends, so a kill shows at once. The heartbeat covers a frozen
process or a lost host. An outage also releases the lock, so a missing lock counts only if
`worker_locks` says that it was held after the last outage. Behind a pooler there is no lock.

No worker is alive during a restore, whose tables have no keys yet to keep their rows right.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import asyncpg

from highway_engine.core.errors import Unavailable
from highway_engine.core.flow import DEFAULT_QUEUE
from highway_engine.store.database.pool import outages
from highway_engine.store.database.sessions import Session

LEASE_SECONDS = 10

# Run by any process that has seen an outage. Each worker's next heartbeat restores its row.
FORGET_LOCKS = """
delete from worker_locks
where worker_id in (select worker_id from worker_locks for update skip locked)
"""

# The lock is taken before the row is visible, so no other worker can see it unlocked.
# Its first key is the one that the view `workers_without_lock` looks for.
_REGISTER = """
insert into workers (name, runtime, uses_lock, process, queues, reads_packs)
select $1, $2, $3, $4, $5, true where not exists (select from unhandled_restore)
returning id, case when uses_lock then pg_try_advisory_lock(x'687765'::int, id) end as has_lock
"""

# It matches the name too, since a promoted replica may give a worker's id to another.
# The lock is recorded only once this session has it: an earlier, broken one could still hold it.
_HEARTBEAT = """
with beat as (
    update workers set heartbeat_at = now(), clock_behind = $3
    where id = $1 and name = $2 and not exists (select from unhandled_restore)
    returning id, case when $4 or not uses_lock then $4
        else pg_try_advisory_lock(x'687765'::int, id) end as has_lock
), recorded as (
    insert into worker_locks select id, pg_postmaster_start_time() from beat where has_lock
    on conflict do nothing
)
select has_lock from beat
"""

_HEARTBEAT_BY_PROXY = "update workers set heartbeat_at = now() where id = $1 and name = $2"

_PEERS = """
select id, heartbeat_at, process, id in (select id from workers_without_lock) as lacks_lock,
    exists (
        select from worker_locks
        where worker_id = w.id and server_started_at = pg_postmaster_start_time()
    ) as had_lock
from workers w where id <> $1 and not exists (select from unhandled_restore)
"""

# Rows that a stuck transaction holds are skipped; the worker's row is deleted once it owns none.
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
    """A worker's heartbeat and lock, on a connection of its own."""

    def __init__(self, session: Session, name: str) -> None:
        self.session = session
        self._name = name
        self._has_lock = False

    async def register(
        self,
        runtime: str,
        process: str | None,
        clock_behind: float,
        queues: Sequence[str] = (DEFAULT_QUEUE,),
    ) -> int:
        uses_lock = not self.session.is_pooled
        with outages():
            row = await self.session.fetchrow(
                _REGISTER, self._name, runtime, uses_lock, process, queues
            )
        if row is None:
            raise Unavailable("The database is being restored.")
        self._has_lock = bool(row["has_lock"])
        await self.heartbeat(row["id"], clock_behind)
        return int(row["id"])

    async def heartbeat(self, worker_id: int, clock_behind: float) -> bool:
        """False if the worker has been declared dead."""
        with outages():
            row = await self.session.fetchrow(
                _HEARTBEAT, worker_id, self._name, clock_behind, self._has_lock
            )
        self._has_lock = bool(row and row["has_lock"])
        return row is not None

    async def heartbeat_by_proxy(self, worker_id: int) -> None:
        """A heartbeat from a helper process. The worker's own connection keeps the lock."""
        with outages():
            await self.session.execute(_HEARTBEAT_BY_PROXY, worker_id, self._name)

    async def note_outage(self) -> None:
        with outages():
            await self.session.execute(FORGET_LOCKS)

    async def take_over_from(self, former: Session) -> None:
        """Release the lock that the previous connection may hold, without looking dead to peers."""
        await self.note_outage()
        former.terminate()
        with outages():
            await self.session.end_on_server([former])

    async def peers(self, worker_id: int) -> list[Peer]:
        with outages():
            return [Peer(**row) for row in await self.session.fetch(_PEERS, worker_id)]

    async def release_all(self, worker_id: int, *, crashed: bool) -> None:
        # A claim may commit meanwhile. Then the worker is found dead again a moment later.
        with outages(), suppress(asyncpg.ForeignKeyViolationError):
            await self.session.execute(_RELEASE, worker_id, crashed)
