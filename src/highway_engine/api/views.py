"""Runs and events as clients see them."""

from datetime import datetime
from typing import Annotated, Any, Self

import msgspec

from highway_engine.core.errors import Failure
from highway_engine.core.events import LogEvent
from highway_engine.core.limits import MAX_WAIT_SECONDS
from highway_engine.core.runs import Status
from highway_engine.core.values import JsonObject
from highway_engine.store.runs.queries import Run

Seconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_WAIT_SECONDS)]
Seq = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
PageNumber = Annotated[int, msgspec.Meta(ge=1, le=10**6)]
PageSize = Annotated[int, msgspec.Meta(ge=1, le=1000)]
Version = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]


class Paged(msgspec.Struct, kw_only=True):
    page: PageNumber = 1
    page_size: PageSize = 100

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.page_size


class RunView(msgspec.Struct, omit_defaults=True):
    workflow_run_id: str
    workflow_name: str
    status: Status
    current_step: str | None
    inputs: JsonObject | None
    result: JsonObject | None
    error: Failure | None
    progress: dict[str, int]
    parent_run_id: str | None
    definition_id: str | None
    runtime: str
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None
    last_seq: int
    warnings: list[JsonObject] | None = None
    """In the answer to a submission: what is allowed in its definition, but likely a mistake."""

    @classmethod
    def of(cls, run: Run, warnings: list[JsonObject] | None = None) -> Self:
        return cls(
            workflow_run_id=run.info.id,
            workflow_name=run.info.workflow_name,
            status=run.status,
            current_step=None if run.has_ended else run.current_step,
            inputs=run.inputs,
            result=run.result,
            error=run.error,
            progress={"events": run.last_seq},
            parent_run_id=run.info.parent_id,
            definition_id=run.info.definition_id,
            runtime=run.runtime,
            created_at=run.created_at,
            updated_at=run.updated_at,
            ended_at=run.ended_at,
            last_seq=run.last_seq,
            warnings=warnings or None,
        )


class EventView(msgspec.Struct, gc=False):
    seq: int
    event_type: str
    timestamp: datetime
    payload: Any

    @classmethod
    def of(cls, event: LogEvent) -> Self:
        return cls(event.seq, event.type, event.at, msgspec.Raw(event.data))
