"""Model tokens, counted per conversation and per tenant and day."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

import msgspec

from highway_engine.core.errors import LimitExceeded, NotFound
from highway_engine.core.runs import RunInfo
from highway_engine.schemas.usage import ModelUsage
from highway_engine.store.database.group_commit import GroupCommit
from highway_engine.store.database.locks import locked_runs
from highway_engine.store.database.pool import Database

_UNLIMITED_SECONDS = 1.0  # how long to remember that a tenant has no limit

_ADD = """
with batch as (
    select * from unnest(
        $1::uuid[], $2::uuid[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::bigint[]
    ) as a (run_id, root_id, tenant_id, key, model, input_tokens, output_tokens)
), counted as (
    insert into model_calls (run_id, root_id, key, model, input_tokens, output_tokens)
    select run_id, root_id, key, model, input_tokens, output_tokens from batch
    where (select set_lock_timeout()) on conflict do nothing returning run_id
)
insert into daily_usage as u (tenant_id, day, model, calls, input_tokens, output_tokens)
select tenant_id, (now() at time zone 'utc')::date, model,
    count(*), sum(input_tokens), sum(output_tokens)
from batch where run_id in (select run_id from counted)
group by tenant_id, model order by tenant_id, model
on conflict (tenant_id, day, model) do update set calls = u.calls + excluded.calls,
    input_tokens = u.input_tokens + excluded.input_tokens,
    output_tokens = u.output_tokens + excluded.output_tokens
"""

_BUDGET = """
select daily_token_limit, (
    select coalesce(sum(input_tokens + output_tokens), 0)::bigint from daily_usage
    where tenant_id = $1 and day = (now() at time zone 'utc')::date
) as used from tenants where id = $1
"""

_OF_RUN = """
select model, count(*) as calls,
    sum(input_tokens)::bigint as input_tokens, sum(output_tokens)::bigint as output_tokens
from model_calls where root_id = $1 or run_id = $1 group by model order by model
"""

_WITH_PREFIX = """
select coalesce(sum(input_tokens), 0)::bigint as input_tokens,
    coalesce(sum(output_tokens), 0)::bigint as output_tokens
from model_calls where run_id = $1 and starts_with(key, $2)
"""

_OF_TENANT = """
select model, calls, input_tokens, output_tokens, day from daily_usage
where tenant_id = $1 and day > (now() at time zone 'utc')::date - $2::int order by day desc, model
"""


class _ModelCall(msgspec.Struct):
    run_id: str
    root_id: str
    tenant_id: str
    key: str
    model: str
    input_tokens: int
    output_tokens: int

    @property
    def size(self) -> int:
        return 0


class UsageLedger:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.commits = GroupCommit(self._add_all, partial(locked_runs, db))
        self.observers: list[Callable[[str, int, int], None]] = []
        self._unlimited_until: dict[str, float] = {}
        self._last_write: WeakValueDictionary[str, asyncio.Future[None]] = WeakValueDictionary()

    def add(
        self, run: RunInfo, key: str, model: str, input_tokens: int, output_tokens: int
    ) -> asyncio.Future[None]:
        root_id = run.root_id or run.id
        written = self._last_write[run.id] = self.commits.submit(
            _ModelCall(run.id, root_id, run.tenant_id, key, model, input_tokens, output_tokens)
        )
        return written

    async def with_prefix(self, run: RunInfo, prefix: str) -> tuple[int, int]:
        """The input and output tokens of the run's calls whose keys begin with `prefix`."""
        if written := self._last_write.get(run.id):  # a cancelled step may still be reporting
            await asyncio.wait([written])
        (row,) = await self._db.fetch(_WITH_PREFIX, run.id, prefix)
        return row["input_tokens"], row["output_tokens"]

    async def check_budget(self, tenant_id: str) -> None:
        if time.monotonic() < self._unlimited_until.get(tenant_id, 0):
            return
        limit, used = await self.budget(tenant_id)
        if limit is None:
            self._unlimited_until[tenant_id] = time.monotonic() + _UNLIMITED_SECONDS
        elif used >= limit:
            raise LimitExceeded(
                f"Tenant '{tenant_id}' has used {used:,} model tokens today, and its limit is "
                f"{limit:,}. The count starts again at midnight UTC."
            )

    async def budget(self, tenant_id: str) -> tuple[int | None, int]:
        """The tenant's daily limit, and the tokens that it has used today."""
        (row,) = await self._db.fetch(_BUDGET, tenant_id)
        return row["daily_token_limit"], row["used"]

    async def set_daily_limit(self, tenant_id: str, tokens: int | None) -> None:
        sql = "update tenants set daily_token_limit = $2 where id = $1 returning true"
        if not await self._db.fetchval(sql, tenant_id, tokens):
            raise NotFound(f"There is no tenant '{tenant_id}'. Its first token creates it.")

    async def of_run(self, run_id: str) -> list[ModelUsage]:
        """A root run's figures include its children's."""
        return [ModelUsage(**row) for row in await self._db.fetch(_OF_RUN, run_id)]

    async def of_tenant(self, tenant_id: str, days: int) -> list[ModelUsage]:
        return [ModelUsage(**row) for row in await self._db.fetch(_OF_TENANT, tenant_id, days)]

    async def _add_all(self, calls: list[_ModelCall]) -> list[None]:
        await self._db.fetch(_ADD, *zip(*map(msgspec.structs.astuple, calls), strict=True))
        return [None] * len(calls)
