"""The runs that need a person. Each kind is read from an index that holds little else."""

from datetime import timedelta

from highway_engine.core.clock import Clock
from highway_engine.schemas.runs import Attention
from highway_engine.store.database.pool import Database

FAILED_WITHIN = timedelta(days=1)
OVERDUE_AFTER = timedelta(seconds=10)
"""By then a dead worker's lease has run out, and another would have its runs."""

_UNKNOWN_OUTCOME = """
select run_id::text as id from open_unknown_outcomes where tenant_id = $1 order by at desc limit $2
"""

_PARKED = """
select id::text from runs where tenant_id = $1 and phase = 'parked'
order by created_at desc limit $2
"""

# A child's failure is for its parent to handle, and a retry or fork shows that somebody has acted.
_FAILED = """
select id::text from runs r
where tenant_id = $1 and phase = 'failed' and ended_at >= $3 and parent_id is null
    and (select true from run_origins where original_id = r.id limit 1) is null
order by ended_at desc limit $2
"""

# While no worker lives, nobody frees the runs of those that died, and on Temporal a run may have
# reached its task queue. Only the newest active runs are read for that, as most may be idle.
_NO_WORKER = """
(
    select id::text from runs
    where tenant_id = $1 and claim_at <= now() - $3::interval and phase = 'active'
        and not is_gated
    limit $2
) union (
    select id::text from (
        select * from runs where tenant_id = $1 and phase = 'active'
        order by created_at desc limit 10000
    ) newest
    where not exists (select from workers where heartbeat_at >= now() - $3::interval)
        and case when status = 'sleeping' then due_at else updated_at end <= now() - $3::interval
) limit $2
"""

_WITH_STAFF = """
select run_id::text as id from chat_staff
where tenant_id = $1 and staff is not null and (select ended_at is null from runs where id = run_id)
limit $2
"""


class AttentionLists:
    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock

    async def run_ids(self, tenant_id: str, kind: Attention, limit: int) -> list[str]:
        queries: dict[Attention, tuple[str, *tuple[object, ...]]] = {
            "unknown_outcome": (_UNKNOWN_OUTCOME,),
            "parked": (_PARKED,),
            "failed": (_FAILED, self._clock.steady.now() - FAILED_WITHIN),
            "no_worker": (_NO_WORKER, OVERDUE_AFTER),
            "with_staff": (_WITH_STAFF,),
        }
        sql, *more = queries[kind]
        rows = await self._db.fetch(sql, tenant_id, limit, *more)
        return list(dict.fromkeys(row["id"] for row in rows))
