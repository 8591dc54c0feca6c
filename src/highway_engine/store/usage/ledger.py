"""Records each model call, for its run, its user and its tenant."""

import asyncio
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from weakref import WeakValueDictionary

import msgspec

from highway_engine.core.runs import RunInfo
from highway_engine.core.usage import Usage
from highway_engine.store.database.group_commit import GroupCommit
from highway_engine.store.database.locks import locked_runs
from highway_engine.store.database.pool import Database

# A batch has at most one call of a run. Rows are locked in order, so processes never deadlock.
_ADD = """
with batch as (
    select * from json_to_recordset($1) as call (
        run_id uuid, root_id uuid, tenant_id text, user_id text, key text, model text,
        input_tokens bigint, output_tokens bigint, cache_read_tokens bigint,
        cache_write_tokens bigint, cost_usd numeric
    )
), counted as (
    insert into model_calls (
        run_id, root_id, key, model,
        input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd
    )
    select run_id, root_id, key, model,
        input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd
    from batch where (select set_lock_timeout()) on conflict do nothing returning run_id
), sums as (
    select tenant_id, (now() at time zone 'utc')::date as day, model, count(*) as calls,
        sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
        sum(cache_read_tokens) as cache_read_tokens, sum(cache_write_tokens) as cache_write_tokens,
        count(cost_usd) as priced_calls, coalesce(sum(cost_usd), 0) as cost_usd,
        user_id, grouping(user_id) = 1 as is_total
    from batch where run_id in (select run_id from counted)
    group by tenant_id, model, rollup (user_id) order by tenant_id, model, user_id
), of_users as (
    insert into user_usage as u
    select tenant_id, day, model, calls, input_tokens, output_tokens,
        cache_read_tokens, cache_write_tokens, priced_calls, cost_usd, user_id
    from sums where user_id is not null
    on conflict (tenant_id, user_id, day, model) do update set calls = u.calls + excluded.calls,
        input_tokens = u.input_tokens + excluded.input_tokens,
        output_tokens = u.output_tokens + excluded.output_tokens,
        cache_read_tokens = u.cache_read_tokens + excluded.cache_read_tokens,
        cache_write_tokens = u.cache_write_tokens + excluded.cache_write_tokens,
        priced_calls = u.priced_calls + excluded.priced_calls,
        cost_usd = u.cost_usd + excluded.cost_usd
)
insert into daily_usage as u
select tenant_id, day, model, calls, input_tokens, output_tokens,
    cache_read_tokens, cache_write_tokens, priced_calls, cost_usd
from sums where is_total
on conflict (tenant_id, day, model) do update set calls = u.calls + excluded.calls,
    input_tokens = u.input_tokens + excluded.input_tokens,
    output_tokens = u.output_tokens + excluded.output_tokens,
    cache_read_tokens = u.cache_read_tokens + excluded.cache_read_tokens,
    cache_write_tokens = u.cache_write_tokens + excluded.cache_write_tokens,
    priced_calls = u.priced_calls + excluded.priced_calls,
    cost_usd = u.cost_usd + excluded.cost_usd
"""

_SPENT = """
select coalesce(sum(input_tokens), 0)::bigint as input_tokens,
    coalesce(sum(output_tokens), 0)::bigint as output_tokens,
    coalesce(sum(cache_read_tokens), 0)::bigint as cache_read_tokens,
    coalesce(sum(cache_write_tokens), 0)::bigint as cache_write_tokens
from (
    select * from model_calls where run_id = $1 and starts_with(key, $2)
    union all select * from run_model_calls($1) where $2 is null
) calls
"""


class _ModelCall(msgspec.Struct):
    run_id: str
    root_id: str
    tenant_id: str
    user_id: str | None
    key: str
    model: str
    cost_usd: Decimal | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int

    @property
    def size(self) -> int:
        return 0


class UsageLedger:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.commits = GroupCommit(self._add_all, partial(locked_runs, db))
        self.observers: list[Callable[[str, int, int], None]] = []
        self._last_write: WeakValueDictionary[str, asyncio.Future[None]] = WeakValueDictionary()

    def add(
        self, run: RunInfo, key: str, model: str, usage: Usage, cost_usd: Decimal | None
    ) -> asyncio.Future[None]:
        whose = run.id, run.root_id or run.id, run.tenant_id, run.user_id
        call = _ModelCall(*whose, key, model, cost_usd, **msgspec.structs.asdict(usage))
        written = self._last_write[run.id] = self.commits.submit(call)
        return written

    async def spent(self, run: RunInfo, prefix: str | None) -> Usage:
        """By the run's calls whose keys have the prefix, or else by it and its descendants."""
        if written := self._last_write.get(run.id):  # a cancelled step may still be reporting
            await asyncio.wait([written])
        (row,) = await self._db.fetch(_SPENT, run.id, prefix)
        return Usage(**row)

    async def _add_all(self, calls: list[_ModelCall]) -> list[None]:
        await self._db.fetch(_ADD, msgspec.json.encode(calls))
        return [None] * len(calls)
