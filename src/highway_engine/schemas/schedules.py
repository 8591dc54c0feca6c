"""Cron schedules."""

from datetime import datetime

import msgspec

from highway_engine.core.values import JsonObject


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
