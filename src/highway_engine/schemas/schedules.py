"""Cron schedules."""

from datetime import datetime
from typing import Annotated

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.schemas.common import PageSize, Version
from highway_engine.schemas.definitions import WorkflowSource


class ScheduleSpec(msgspec.Struct):
    job_name: str
    schedule_cron: str
    workflow_name: str
    definition_id: str | None
    """None follows the name's latest version."""
    inputs: JsonObject
    timezone: str = "UTC"
    max_active_runs: int | None = None
    """A time is skipped while this many earlier runs are still going."""
    catchup: bool = False
    """After downtime, start a run for every missed time rather than for one."""
    is_active: bool = True
    user_id: str | None = None
    """Whom its runs are for. Erasing that user deletes the schedule."""
    context: JsonObject | None = None


class Schedule(ScheduleSpec, kw_only=True):
    schedule_id: str
    tenant_id: str
    next_run_at: datetime
    last_error: str | None
    created_at: datetime


class Firing(msgspec.Struct):
    scheduled_for: datetime
    workflow_run_id: str
    status: str


class NewSchedule(WorkflowSource, kw_only=True, forbid_unknown_fields=True):
    schedule_cron: str
    timezone: str = "UTC"
    job_name: str | None = None
    """A schedule of the same name is replaced, and stays paused if it was."""
    version_pin: Version | None = None
    max_active_runs: Annotated[int, msgspec.Meta(ge=1, le=1000)] | None = None
    catchup: bool = False
    user_id: str | None = None
    context: JsonObject | None = None


class ScheduleChange(msgspec.Struct):
    is_active: bool


class ScheduleList(msgspec.Struct):
    schedules: list[Schedule]


class HistoryQuery(msgspec.Struct):
    limit: PageSize = 50


class ScheduleHistory(msgspec.Struct):
    history: list[Firing]
