"""What model calls have cost, and the limits on users."""

from datetime import date, datetime
from typing import Annotated, Literal, TypeAlias

import msgspec
from msgspec import UNSET, UnsetType

from highway_engine.core.runs import Status
from highway_engine.schemas.common import PageNumber

Grouping: TypeAlias = Literal["day", "model", "user", "tenant"]
Tokens = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Dollars = Annotated[float, msgspec.Meta(ge=0, le=10**12)]


class UsageRow(msgspec.Struct, kw_only=True):
    """The sum of some model calls. It has `day`, `model` and `user_id` if it is grouped by them."""

    day: date | UnsetType = UNSET
    model: str | UnsetType = UNSET
    user_id: str | UnsetType | None = UNSET
    """Null for the runs that have no user, and those of erased users."""
    calls: int = 0
    input_tokens: int = 0
    """The cached ones included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None
    """Of the calls whose price is known. Null if none's is."""
    unpriced_calls: int = 0


class UsageQuery(msgspec.Struct):
    group_by: str = "day,model"
    """Any of `day`, `model` and `user`, with commas between. `tenant` alone gives one row."""
    user_id: str | None = None
    days: Annotated[int, msgspec.Meta(ge=1, le=3650)] = 30
    """How many days to count, up to `until`. `since` takes its place."""
    since: date | None = None
    until: date | None = None
    """The last day to count. By default, today."""
    page: PageNumber = 1
    page_size: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 10_000


class TenantUsage(msgspec.Struct):
    daily_token_limit: int | None
    tokens_today: int
    usage: list[UsageRow]
    total: UsageRow
    """Of all pages."""
    next_page: int | None


class Limits(msgspec.Struct, forbid_unknown_fields=True):
    """Days and months are UTC's. Where a user's limit is null, the one for every user applies."""

    daily_tokens: Tokens | None = None
    daily_usd: Dollars | None = None
    monthly_tokens: Tokens | None = None
    monthly_usd: Dollars | None = None
    messages_per_minute: Annotated[int, msgspec.Meta(ge=0, le=10_000)] | None = None
    """In all of the user's chats together. They may start as many runs."""


class Spent(msgspec.Struct):
    tokens_today: int
    usd_today: float
    tokens_this_month: int
    usd_this_month: float


class LimitsInForce(msgspec.Struct):
    limits: Limits
    spent: Spent | None
    """Of one user. A call whose price is not known adds no money."""


class AgentRunQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20


class AgentRun(msgspec.Struct):
    workflow_run_id: str
    workflow_name: str
    status: Status
    title: str | None
    user_id: str | None
    created_at: datetime
    last_activity_at: datetime
    ended_at: datetime | None
    summary: str | None
    """The start of the agent's summary, or else of the run's error or output."""
    cost_usd: float | None
    models: list[UsageRow]


class AgentRuns(msgspec.Struct):
    agent_runs: list[AgentRun]
