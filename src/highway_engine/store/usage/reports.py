"""Sums of what the ledger holds."""

from collections.abc import Collection
from datetime import date

from highway_engine.schemas.usage import Grouping, UsageRow
from highway_engine.store.database.pool import Database

_OF_RUN = """
select model, count(*) as calls, count(*) - count(cost_usd) as unpriced_calls,
    sum(input_tokens)::bigint as input_tokens, sum(output_tokens)::bigint as output_tokens,
    sum(cache_read_tokens)::bigint as cache_read_tokens,
    sum(cache_write_tokens)::bigint as cache_write_tokens, sum(cost_usd)::float8 as cost_usd
from run_model_calls($1) group by model order by model
"""

# What no user has is the tenant's total less its users' shares, which count for that with -1.
_OF_TENANT = """
with shares as (
    select *, null as user_id, 1 as sign from daily_usage where $4::text is null
    union all
    select tenant_id, day, model, calls, input_tokens, output_tokens, cache_read_tokens,
        cache_write_tokens, priced_calls, cost_usd, case when sign = 1 then user_id end, sign
    from user_usage, (values (1), (-1)) as signs (sign)
    where user_id = $4 and sign = 1 or $4 is null and 'user' = any($5)
)
select case when 'day' = any($5) then day end as day,
    case when 'model' = any($5) then model end as model,
    case when 'user' = any($5) then user_id end as user_id,
    sum(sign * calls)::bigint as calls,
    sum(sign * (calls - priced_calls))::bigint as unpriced_calls,
    sum(sign * input_tokens)::bigint as input_tokens,
    sum(sign * output_tokens)::bigint as output_tokens,
    sum(sign * cache_read_tokens)::bigint as cache_read_tokens,
    sum(sign * cache_write_tokens)::bigint as cache_write_tokens,
    case when sum(sign * priced_calls) > 0 then sum(sign * cost_usd)::float8 end as cost_usd
from shares where tenant_id = $1 and day between $2 and $3
group by 1, 2, 3 having sum(sign * calls) > 0 order by 1 desc, 3, 2 limit $6 offset $7
"""


class UsageReports:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def of_run(self, run_id: str) -> list[UsageRow]:
        """By model. A run's figures include its descendants'."""
        return [UsageRow(**row) for row in await self._db.fetch(_OF_RUN, run_id)]

    async def of_tenant(
        self,
        tenant_id: str,
        days: tuple[date, date],
        user_id: str | None,
        group_by: Collection[Grouping],
        limit: int,
        offset: int = 0,
    ) -> list[UsageRow]:
        """From the first of the `days` to the last. The latest day comes first."""
        rows = await self._db.fetch(_OF_TENANT, tenant_id, *days, user_id, group_by, limit, offset)
        columns = {"day": "day", "model": "model", "user": "user_id"}
        left_out = [column for name, column in columns.items() if name not in group_by]
        return [UsageRow(**{k: v for k, v in row.items() if k not in left_out}) for row in rows]
