"""Cron schedules."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import UNSET, UnsetType

from highway_engine.core.errors import Failure
from highway_engine.core.values import JsonObject
from highway_engine.schemas.common import PageSize, Version, check_time
from highway_engine.schemas.definitions import WorkflowSource

ActiveRuns = Annotated[int, msgspec.Meta(ge=1, le=1000)]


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
    queue: str | None = None
    """Its runs go to this queue, and not to their workflow's."""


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
    ended_at: datetime | None
    error: Failure | None


class ScheduleView(Schedule, kw_only=True):
    version_pin: int | None
    """The version of `definition_id`."""
    last_run: Firing | None
    failures_in_a_row: int
    """How many of its last 100 runs have failed or are parked, since one last completed."""
    is_failing: bool
    """It is active, and has such failures or could not start its last run."""


class NewSchedule(WorkflowSource, kw_only=True, forbid_unknown_fields=True):
    schedule_cron: str
    timezone: str = "UTC"
    job_name: str | None = None
    """A schedule of the same name is replaced, and stays paused if it was."""
    version_pin: Version | None = None
    max_active_runs: ActiveRuns | None = None
    catchup: bool = False
    user_id: str | None = None
    context: JsonObject | None = None
    queue: str | None = None


class ScheduleChange(msgspec.Struct, forbid_unknown_fields=True):
    """A field that is left out keeps its value."""

    is_active: bool | UnsetType = UNSET
    workflow_name: str | UnsetType = UNSET
    version_pin: Version | UnsetType | None = UNSET
    """Null follows the latest version, as does a new `workflow_name` without this."""
    schedule_cron: str | UnsetType = UNSET
    timezone: str | UnsetType = UNSET
    inputs: JsonObject | UnsetType = UNSET
    max_active_runs: ActiveRuns | UnsetType | None = UNSET
    catchup: bool | UnsetType = UNSET
    user_id: str | UnsetType | None = UNSET
    context: JsonObject | UnsetType | None = UNSET
    queue: str | UnsetType | None = UNSET


class ScheduleList(msgspec.Struct):
    schedules: list[ScheduleView]


class HistoryQuery(msgspec.Struct):
    before: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    """For the next page, the last `scheduled_for` of this one."""
    limit: PageSize = 50

    def __post_init__(self) -> None:
        check_time("before", self.before)


class ScheduleHistory(msgspec.Struct):
    history: list[Firing]
