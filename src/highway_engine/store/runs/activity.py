"""Volume, failures and latency over time. They are read from the runs, so no write keeps them."""

from datetime import datetime, timedelta

from highway_engine.schemas.overview import Latency, Period
from highway_engine.store.database.pool import Database

# The counts read only indexes. The latencies need rows, and so come from a sample.
_ACTIVITY = """
select start, (
    select sum(count)::bigint
    from unnest('{active,paused,parked,completed,failed,cancelled}'::text[]) as each (phase),
    lateral (
        select count(*) from runs
        where tenant_id = $1 and phase = each.phase and created_at >= start and created_at < stop
    ) counted
) as started, (
    select count(*) from runs
    where tenant_id = $1 and phase = 'failed' and ended_at >= start and ended_at < stop
) as failed, (
    select percentile_disc('{0.5,0.95}'::float8[]) within group (order by ended_at - created_at)
    from (
        select id, created_at, ended_at from runs
        where tenant_id = $1 and phase = 'completed' and created_at >= start and created_at < stop
        order by created_at desc limit 500
    ) sample
    where (select title from conversations where run_id = id) is null
) as run_time, (
    select percentile_disc('{0.5,0.95}'::float8[]) within group (order by answered_at - asked_at)
    from (
        select asked_at, answered_at from conversations
        where tenant_id = $1 and title is not null and created_at >= start and created_at < stop
        order by created_at desc limit 500
    ) sample
) as first_reply
from generate_series($4::int - 1, 0, -1) as back,
make_interval(secs => $3) as length,
lateral (select date_bin(length, $2::timestamptz, 'epoch') - back * length) as period (start),
lateral (select start + length) as period_end (stop)
order by start
"""


class ActivityReports:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def of_tenant(
        self, tenant_id: str, now: datetime, length: timedelta, count: int
    ) -> list[Period]:
        """The last `count` periods of this length, oldest first."""
        rows = await self._db.fetch(_ACTIVITY, tenant_id, now, length.total_seconds(), count)
        return [
            Period(
                row["start"],
                row["started"],
                row["failed"],
                _latency(row["run_time"]),
                _latency(row["first_reply"]),
            )
            for row in rows
        ]


def _latency(percentiles: list[timedelta] | None) -> Latency | None:
    if percentiles is None:
        return None
    return Latency(*(max(each.total_seconds(), 0) for each in percentiles))
