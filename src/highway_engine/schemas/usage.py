"""Model usage."""

from datetime import date, datetime
from typing import Annotated

import msgspec

from highway_engine.core.runs import Status


class ModelUsage(msgspec.Struct, omit_defaults=True):
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    day: date | None = None


class UsageQuery(msgspec.Struct):
    days: Annotated[int, msgspec.Meta(ge=1, le=3650)] = 30


class TenantUsage(msgspec.Struct):
    daily_token_limit: int | None
    tokens_today: int
    usage: list[ModelUsage]


class AgentRunQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20


class AgentRun(msgspec.Struct):
    workflow_run_id: str
    workflow_name: str
    status: Status
    created_at: datetime
    ended_at: datetime | None
    summary: str | None
    """The start of the agent's summary, or else of the run's error or output."""
    models: list[ModelUsage]


class AgentRuns(msgspec.Struct):
    agent_runs: list[AgentRun]
