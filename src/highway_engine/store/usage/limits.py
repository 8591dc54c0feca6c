"""Budgets of tenants and users, and the limit on a user's rate. All are kept in the database."""

import asyncio
import math
import time
from datetime import date
from typing import Literal, NamedTuple

from msgspec.structs import astuple

from highway_engine.core.errors import LimitExceeded, NotFound
from highway_engine.core.runs import RunInfo
from highway_engine.core.usage import BudgetExceeded
from highway_engine.schemas.usage import Limits, Spent
from highway_engine.store.database.pool import Database

EVERY_USER = ""
"""In place of a user's id: the limits of the users who have none of their own."""

_CACHE_SECONDS = 1.0  # how long a process remembers which kinds of limit a tenant has

_KINDS = """
select exists (select from tenants where id = $1 and daily_token_limit is not null) as has_budget,
    exists (select from user_limits where tenant_id = $1) as limits_users
"""

_OF_TENANT = """
select daily_token_limit, today, (
    select coalesce(sum(input_tokens + output_tokens), 0)::bigint from daily_usage
    where tenant_id = $1 and day = today
) as used from tenants, lateral (select (now() at time zone 'utc')::date) as t (today) where id = $1
"""

_OF_USER = """
select coalesce(own.daily_tokens, every.daily_tokens) as daily_tokens,
    coalesce(own.daily_usd, every.daily_usd)::float8 as daily_usd,
    coalesce(own.monthly_tokens, every.monthly_tokens) as monthly_tokens,
    coalesce(own.monthly_usd, every.monthly_usd)::float8 as monthly_usd,
    coalesce(own.messages_per_minute, every.messages_per_minute) as messages_per_minute,
    spent.*
from (select (now() at time zone 'utc')::date) as t (today)
    left join user_limits own on own.tenant_id = $1 and own.user_id = $2
    left join user_limits every on every.tenant_id = $1 and every.user_id = '',
lateral (
    select coalesce(sum(input_tokens + output_tokens) filter (where day = today), 0)::bigint
            as tokens_today,
        coalesce(sum(cost_usd) filter (where day = today), 0)::float8 as usd_today,
        coalesce(sum(input_tokens + output_tokens), 0)::bigint as tokens_this_month,
        coalesce(sum(cost_usd), 0)::float8 as usd_this_month
    from user_usage
    where tenant_id = $1 and user_id = $2 and day > today - extract(day from today)::int
) spent
"""

_SET = """
insert into user_limits values ($1, $2, $3, $4::float8, $5, $6::float8, $7)
on conflict (tenant_id, user_id) do update set
    daily_tokens = $3, daily_usd = $4, monthly_tokens = $5, monthly_usd = $6,
    messages_per_minute = $7
"""

# The row keeps the latest $4 times, newest first. There is room if the last is a minute old.
# Otherwise this gives the seconds until it is.
_COUNT = """
with counted as (
    insert into user_rates as r select $1, $2, $3, array[now()] where $4 > 0
    on conflict (tenant_id, user_id, action) do update
    set times = (now() || r.times)[:$4]
    where coalesce(r.times[$4] <= now() - interval '1 minute', true)
    returning true
)
select coalesce((
    select extract(epoch from times[$4] + interval '1 minute' - now()) from user_rates
    where tenant_id = $1 and user_id = $2 and action = $3
), 60)::float8 where not exists (select from counted)
"""


class _Kinds(NamedTuple):
    has_budget: bool
    limits_users: bool
    known_until: float


class TenantBudget(NamedTuple):
    daily_token_limit: int | None
    today: date
    used: int


class UsageLimits:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._kinds: dict[str, _Kinds] = {}

    async def of_tenant(self, tenant_id: str) -> TenantBudget:
        (row,) = await self._db.fetch(_OF_TENANT, tenant_id)
        return TenantBudget(**row)

    async def set_for_tenant(self, tenant_id: str, daily_tokens: int | None) -> None:
        sql = "update tenants set daily_token_limit = $2 where id = $1 returning true"
        if not await self._db.fetchval(sql, tenant_id, daily_tokens):
            raise NotFound(f"There is no tenant '{tenant_id}'. Its first token creates it.")

    async def of_user(self, tenant_id: str, user_id: str) -> tuple[Limits, Spent]:
        (row,) = await self._db.fetch(_OF_USER, tenant_id, user_id)
        limits = {name: row[name] for name in Limits.__struct_fields__}
        return Limits(**limits), Spent(**{name: row[name] for name in Spent.__struct_fields__})

    async def set_for_user(self, tenant_id: str, user_id: str, limits: Limits) -> None:
        """Once this returns, every process applies them."""
        had_any = await self.limits_users(tenant_id)
        await self._db.fetch(_SET, tenant_id, user_id, *astuple(limits))
        if not had_any:  # other processes may remember that too
            await asyncio.sleep(_CACHE_SECONDS)

    async def limits_users(self, tenant_id: str) -> bool:
        return (await self._kinds_of(tenant_id)).limits_users

    async def check_budgets(self, run: RunInfo, unpriced_model: str | None) -> None:
        """Before a model call. Calls that are under way may still take the total past a budget."""
        kinds = await self._kinds_of(run.tenant_id)
        if kinds.has_budget:
            limit, _, used = await self.of_tenant(run.tenant_id)
            if limit is not None and used >= limit:
                raise LimitExceeded(
                    f"Tenant '{run.tenant_id}' has used {used:,} model tokens today, and its limit "
                    f"is {limit:,}. The count starts again at midnight UTC."
                )
        if kinds.limits_users and run.user_id:
            _check_user(*await self.of_user(run.tenant_id, run.user_id), unpriced_model)

    async def count(self, run: RunInfo, action: Literal["messages", "new runs"]) -> None:
        """Count one more for the run's user, or refuse it if they are at their limit."""
        if not (run.user_id and await self.limits_users(run.tenant_id)):
            return
        limits, _ = await self.of_user(run.tenant_id, run.user_id)
        if (limit := limits.messages_per_minute) is None:
            return
        wait = await self._db.fetchval(_COUNT, run.tenant_id, run.user_id, action, limit)
        if wait is not None:
            seconds = max(math.ceil(wait), 1)
            raise LimitExceeded(
                f"The user is at their limit of {limit:,} {action} a minute. "
                f"Try again in {seconds} s.",
                details={"retry_after_seconds": seconds},
            )

    async def _kinds_of(self, tenant_id: str) -> _Kinds:
        now, kinds = time.monotonic(), self._kinds.get(tenant_id)
        if kinds is None or kinds.known_until < now:
            (row,) = await self._db.fetch(_KINDS, tenant_id)
            kinds = self._kinds[tenant_id] = _Kinds(**row, known_until=now + _CACHE_SECONDS)
        return kinds


def _check_user(limits: Limits, spent: Spent, unpriced_model: str | None) -> None:
    for name, limit, used, period in (
        ("monthly_usd", limits.monthly_usd, spent.usd_this_month, "month"),
        ("monthly_tokens", limits.monthly_tokens, spent.tokens_this_month, "month"),
        ("daily_usd", limits.daily_usd, spent.usd_today, "day"),
        ("daily_tokens", limits.daily_tokens, spent.tokens_today, "day"),
    ):
        if limit is not None and used >= limit:
            raise BudgetExceeded(
                f"The user's budget is used up: {name} is {limit:,}, and they have spent {used:,}. "
                f"The count starts again with the next {period} (UTC)."
            )
    if unpriced_model and (limits.daily_usd, limits.monthly_usd) != (None, None):
        raise LimitExceeded(
            f"The user has a budget in money, and the price of '{unpriced_model}' is not known. "
            "Give it in HWE_MODEL_PRICES, or set the budget in tokens."
        )
