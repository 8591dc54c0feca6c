"""Which worker holds which run. `presence` says which workers live."""

from datetime import datetime
from enum import Enum

import asyncpg
import msgspec

from highway_engine.core.events import EventType, LogEvent
from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.database.origin import IS_RESTORED
from highway_engine.store.database.pool import Database
from highway_engine.store.runs.queries import RUN_INFO, info_of
from highway_engine.store.scheduling.worker_leases import SEEMS_ALIVE

SUSPECT_CRASHES = 3
MAX_CRASHES = 5

_RELEASE_OTHERS = """
update runs set owner = null where id = any(array(
    select id from runs where owner = $1 and id not in (select unnest($2::uuid[]))
    for no key update skip locked
))
"""

_DUE = """claim_at <= greatest(now(), $2) and runtime = $3
    and (definition_id is not null or workflow_name = any($4) or ended_at is not null)"""
_SUSPECT = f"crashes between {SUSPECT_CRASHES} and {MAX_CRASHES - 1}"

# The epoch is random, since after a failover a counter could come to a former owner's again.
_CLAIM = f"""
update runs r set owner = $1, epoch = 2 + floor(random() * 1e9), due_at = least(now(), $2),
    status = case when status in ('pending', 'sleeping') then 'running' else status end
where id = any(array(select id from runs where {{which}} limit $5 for no key update skip locked))
    and not {IS_RESTORED}
returning {RUN_INFO}, r.epoch, r.status, r.last_seq, r.replay_from, r.crashes,
    (select at from events where run_id = r.id and seq = 1),
    (select payload from events where run_id = r.id and seq = 1),
    (select at from events where run_id = r.id and seq = r.last_seq)
"""


class ClaimOrder(Enum):
    """Which of the runs that are due to claim."""

    OLDEST = _CLAIM.format(which=f"{_DUE} and not {_SUSPECT} order by claim_at")

    # A place goes to the tenant that would then have the fewest runs at work on this worker, so
    # that nobody waits behind another's backlog.
    FAIR = _CLAIM.format(
        which=f"""owner is null and id = any(array(
            select queue.id
            from tenants t left join unnest($6::text[], $7::int[]) as busy (id, runs) using (id),
            lateral (
                select id, claim_at,
                    coalesce(busy.runs, 0) + row_number() over (order by claim_at) as place
                from runs
                where tenant_id = t.id and {_DUE} and not {_SUSPECT} order by claim_at limit $5
            ) queue where place <= coalesce($8::int, place) order by place, claim_at limit $5
        ))"""
    )

    # Runs under which several workers have died. The one claimed last is the likeliest culprit, so
    # it goes first. Were it last, it would keep taking along others that are in a long step.
    SUSPECT = _CLAIM.format(which=f"{_DUE} and {_SUSPECT} order by claim_at desc")


_RECHECK_PARKED = """
update runs set due_at = now() where id in (
    select id from runs where phase = 'parked' and tenant_id in (select id from tenants)
    for no key update skip locked
)
"""


class TenantLoad(msgspec.Struct):
    busy: dict[str, int]
    """The runs that each tenant has at work on the worker."""
    limit: int | None = None
    """Bring no tenant past this many."""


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
        pick: ClaimOrder,
        turns: TenantLoad | None = None,
    ) -> list[Claim]:
        """`turns` goes with FAIR."""
        more = (list(turns.busy), list(turns.busy.values()), turns.limit) if turns else ()
        try:
            rows = await self._db.fetch(
                pick.value, worker_id, now, runtime, workflows, limit, *more
            )
        except asyncpg.ForeignKeyViolationError:  # the worker was given up for dead
            return []
        return [
            Claim(
                info_of(row),
                LogEvent(EventType.WORKFLOW_STARTED, row[12], row[11], seq=1),
                row[6],
                Status(row[7]),
                row[8],
                row[9],
                row[10],
                row[13],
            )
            for row in rows
        ]

    async def release_others(self, worker_id: int, held: list[str]) -> None:
        """Give back runs whose claim was committed but never heard of."""
        await self._db.fetch(_RELEASE_OTHERS, worker_id, held)

    async def recheck_parked(self) -> None:
        """Have parked runs tried again, as a new deploy may have mended them."""
        await self._db.fetch(_RECHECK_PARKED)

    async def next_due(self) -> datetime | None:
        """When any run next needs a worker. It reads every run, so it is for tests' databases."""
        due_at: datetime | None = await self._db.fetchval("select min(due_at) from runs")
        return due_at

    async def live_workers(self, runtime: str | None = None) -> int:
        sql = f"select count(*) from workers w where {SEEMS_ALIVE} and ($1 = runtime) is not false"
        return int(await self._db.fetchval(sql, runtime))
