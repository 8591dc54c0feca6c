"""A run's events and variables."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypeAlias

import msgspec

from highway_engine.core.events import LogEvent
from highway_engine.core.values import JsonObject
from highway_engine.schemas.common import PageSize, Seq, check_time

Deltas: TypeAlias = Literal["all", "unfinished"]


class EventView(msgspec.Struct, gc=False):
    seq: int
    event_type: str
    timestamp: datetime
    payload: Any

    @classmethod
    def of(cls, event: LogEvent) -> Self:
        return cls(event.seq, event.type, event.at, msgspec.Raw(event.data))


class StreamQuery(msgspec.Struct):
    after: Seq = 0
    after_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    """The `timestamp` of event `after`. If a failover has lost it, `stream_reset` comes first."""
    types: str | None = None
    """Event types, with commas between."""
    deltas: Deltas = "all"
    """`unfinished` leaves out the stored text deltas of replies that have ended, and may join
    those of their thinking."""

    def __post_init__(self) -> None:
        check_time("after_at", self.after_at)

    @property
    def wanted(self) -> set[str] | None:
        return {name.strip() for name in self.types.split(",")} if self.types else None


class EventQuery(StreamQuery):
    limit: PageSize = 100


class EventPage(msgspec.Struct):
    events: list[EventView]
    has_more: bool


class VariableQuery(msgspec.Struct):
    variable: str | None = None
    all: bool = False
    include_version: bool = False
    """Highway's clients may send this. It changes nothing."""


class Variable(msgspec.Struct):
    variable: str
    value: Any
    found: bool


class Variables(msgspec.Struct):
    variables: JsonObject
