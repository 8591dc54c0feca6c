"""Which worker owns which run. `worker_leases.py` says which workers are alive."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

import asyncpg
import msgspec

from highway_engine.core.events import LogEvent, WorkflowStarted
from highway_engine.core.flow import DEFAULT_QUEUE, EVERY_QUEUE
from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.database.pool import Database
from highway_engine.store.log.fences import Fence
from highway_engine.store.runs.queries import info_of
from highway_engine.store.scheduling.worker_leases import LEASE_SECONDS

SUSPECT_CRASHES = 3
MAX_CRASHES = 5

_RELEASE_OTHERS = """
update runs set owner = null where id = any(array(
    select id from runs where owner = $1 and id not in (select unnest($2::uuid[]))
    for no key update skip locked
))
"""

_RELEASE = """
update runs set owner = null
where id = $1 and epoch = $2 and barrier_seq <= $3 and (select set_lock_timeout()) returning true
"""

# The epoch is random, since after a failover a counter could repeat a former owner's value.
# In a restored database nothing is claimed until its runs have been put on hold.
# $6 lists the counts of crashes that make a run a suspect, and $8 asks for those runs.
_CLAIM = """
update runs r set owner = $1, epoch = 2 + floor(random() * 1e9), due_at = least(now(), $2),
    status = case when status in ('pending', 'sleeping') then 'running' else status end
where not exists (select from unhandled_restore) and id = any(case
    when $8 then array(
        select id from runs
        where crashes > 0 and crashes = any($6) and is_claimable(runs, $2, $3, $4)
            and claim_queue(queue, is_gated, ended_at) = any($7::text[] || ''::text)
        order by claim_at desc limit $5 for no key update skip locked
    ) else array(
        select due.id from claim_lines($3, $7) line, lateral (
            select id, claim_at from runs
            where is_due_in_line(runs, line.queue, line.priority, $2)
                and is_claimable(runs, $2, $3, $4) and crashes <> all($6)
            order by priority, claim_at limit $5 for no key update skip locked
        ) due order by line.priority desc, due.claim_at limit $5
    ) end)
returning id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    epoch, status, last_seq, replay_from, crashes, has_tickets,
    (select at from events where run_id = r.id and seq = 1) as started_at,
    (select payload from events where run_id = r.id and seq = 1) as started,
    (select at from events where run_id = r.id and seq = r.last_seq) as last_at
"""

# A statement of its own, since setting up its larger plan would slow every other claim.
# Priority orders a tenant's own runs, unless $11 is false.
_CLAIM_FAIRLY = """
update runs r set owner = $1, epoch = 2 + floor(random() * 1e9), due_at = least(now(), $2),
    status = case when status in ('pending', 'sleeping') then 'running' else status end
where not exists (select from unhandled_restore) and id = any(array(
    select id from runs where owner is null and id = any(array(
        with lines as materialized (select * from claim_lines($3, $7))
        select own.id
        from tenants t left join unnest($8::text[], $9::int[]) as busy (id, count) using (id),
        lateral (
            select due.id, claim_at, coalesce(busy.count, 0) + row_number() over (
                order by case when $11 then line.priority end desc, claim_at
            ) as load
            from lines line, lateral (
                select id, claim_at from runs
                where tenant_id = t.id and is_due_in_line(runs, line.queue, line.priority, $2)
                    and is_claimable(runs, $2, $3, $4) and crashes <> all($6)
                order by priority, claim_at limit $5
            ) due
        ) own where load <= coalesce($10::int, load) order by load, claim_at limit $5
    )) limit $5 for no key update skip locked
))
returning id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    epoch, status, last_seq, replay_from, crashes, has_tickets,
    (select at from events where run_id = r.id and seq = 1) as started_at,
    (select payload from events where run_id = r.id and seq = 1) as started,
    (select at from events where run_id = r.id and seq = r.last_seq) as last_at
"""

_RECHECK_PARKED = """
update runs set due_at = now() where id in (
    select id from runs where phase = 'parked' and tenant_id in (select id from tenants)
    for no key update skip locked
)
"""

_LIVE_WORKERS = """
select count(*) from workers
where heartbeat_at >= now() - make_interval(secs => $2) and ($1 = runtime) is not false
    and ($3::text is null or queues && array[$3, '*'])
    and id not in (select id from workers_without_lock)
"""

_SERVED_QUEUES = "select distinct unnest(array_remove(queues, '*')) from workers where runtime = $1"

# Reads one row of each queue.
_QUEUES_IN_USE = """
with recursive queues (name) as (
    select '' union all
    select next.name from queues, lateral (
        select claim_queue(queue, is_gated, ended_at) as name from runs
        where claim_at is not null and runtime = $1
            and claim_queue(queue, is_gated, ended_at) > queues.name
        order by 1 limit 1
    ) next
)
select name from queues where name <> ''
"""

# One statement, since a run that moves on between two would be missed by both.
_NEXT_DUE = """
select least(
    (select min(due_at) from runs), (select due_at from next_gate_time),
    (select now() from tickets where state = 'dropped' limit 1),
    (
        select min(case when called_until is null then check_at else r.created_at end)
        from step_permits join runs r on r.id = run_id where phase = 'active'
    )
)
"""


class ClaimOrder(StrEnum):
    """Which of the due runs to claim first."""

    OLDEST = "oldest"
    """Among those of the highest priority."""
    FAIR = "fair"
    """A free slot goes to the tenant with the fewest busy runs on this worker."""
    SUSPECT = "suspect"
    """Only runs under which several workers have died, which the other orders leave out.

    The one claimed last is the likeliest cause, so it goes first. If it went last, it would keep
    crashing the others in the middle of their long steps.
    """


class TenantLoad(msgspec.Struct):
    busy: dict[str, int]
    """How many busy runs each tenant has on the worker."""
    limit: int | None = None
    """Claim nothing that would give a tenant more than this many."""
    by_priority: bool = True
    """False takes each tenant's oldest runs, whatever their priority."""


class Claim(msgspec.Struct):
    """The defaults are those of a run that is owned from its creation."""

    run: RunInfo
    started: LogEvent
    fencing_token: int = 1
    status: Status = Status.RUNNING
    last_seq: int = 1
    replay_from: int = 2
    crashes: int = 0
    last_at: datetime | None = None
    """The time of event `last_seq`, unless that is `started`."""
    has_tickets: bool = False


class Claims:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def claim(
        self,
        worker_id: int,
        runtime: str,
        workflows: list[str],
        now: datetime,
        limit: int,
        order: ClaimOrder,
        load: TenantLoad | None = None,
        queues: Sequence[str] = (DEFAULT_QUEUE,),
    ) -> list[Claim]:
        """`load` is for `ClaimOrder.FAIR`."""
        if EVERY_QUEUE in queues:
            queues = await self.queues_in_use(runtime)
        suspect = range(SUSPECT_CRASHES, MAX_CRASHES)
        which = worker_id, now, runtime, workflows, limit, suspect, queues
        try:
            if order is ClaimOrder.FAIR:
                assert load
                busy = list(load.busy), list(load.busy.values())
                rows = await self._db.fetch(
                    _CLAIM_FAIRLY, *which, *busy, load.limit, load.by_priority
                )
            else:
                rows = await self._db.fetch(_CLAIM, *which, order is ClaimOrder.SUSPECT)
        except asyncpg.ForeignKeyViolationError:  # the worker has been declared dead
            return []
        return [
            Claim(
                run=info_of(row),
                started=LogEvent(WorkflowStarted.type, row["started"], row["started_at"], seq=1),
                fencing_token=row["epoch"],
                status=Status(row["status"]),
                last_seq=row["last_seq"],
                replay_from=row["replay_from"],
                crashes=row["crashes"],
                last_at=row["last_at"],
                has_tickets=row["has_tickets"],
            )
            for row in rows
        ]

    async def release(self, fence: Fence, seen_seq: int) -> bool:
        """Refused if an append would be: a command, or the owner's own write, lies beyond that."""
        return bool(await self._db.fetch(_RELEASE, fence.run_id, fence.fencing_token, seen_seq))

    async def release_others(self, worker_id: int, held: list[str]) -> None:
        """Release the runs that the worker owns without knowing, because a reply was lost."""
        await self._db.fetch(_RELEASE_OTHERS, worker_id, held)

    async def recheck_parked(self) -> None:
        """Make parked runs due, since a new deploy may have fixed what parked them."""
        await self._db.fetch(_RECHECK_PARKED)

    async def next_due(self) -> datetime | None:
        """When any run next needs a worker. It reads every run, so it is for tests' databases."""
        due_at: datetime | None = await self._db.fetchval(_NEXT_DUE)
        return due_at

    async def live_workers(self, runtime: str | None = None, queue: str | None = None) -> int:
        """An estimate for reports. It trusts the database's clock, so no takeover relies on it."""
        return int(await self._db.fetchval(_LIVE_WORKERS, runtime, LEASE_SECONDS, queue))

    async def queues_in_use(self, runtime: str) -> list[str]:
        """Those with a run, of any tenant, that a worker must claim now or later."""
        return [row["name"] for row in await self._db.fetch(_QUEUES_IN_USE, runtime)]

    async def served_queues(self, runtime: str) -> list[str]:
        return [row["unnest"] for row in await self._db.fetch(_SERVED_QUEUES, runtime)]
