"""What the client returns: the API's JSON objects, whose fields are also typed attributes.

`run["created_at"]` is the text that the API sent, and `run.created_at` is a `datetime`. The types
are those of `schemas/`, which the server answers with.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias, TypeVar

import msgspec

from highway_engine.chat.parts import Attachment, ToolCall
from highway_engine.core.errors import Failure
from highway_engine.core.events import LogEvent, Payload
from highway_engine.core.values import JsonObject
from highway_engine.event_catalog import ENGINE_EVENTS
from highway_engine.schemas.approvals import Approval
from highway_engine.schemas.credentials import UserToken
from highway_engine.schemas.definitions import WorkflowDescription
from highway_engine.schemas.events import EventView
from highway_engine.schemas.memories import Memory
from highway_engine.schemas.overview import AttentionReport, Period
from highway_engine.schemas.queues import QueueList
from highway_engine.schemas.runs import RunView
from highway_engine.schemas.schedules import Firing, ScheduleView
from highway_engine.schemas.steps import Step, StepDetail
from highway_engine.schemas.usage import LimitsInForce, UsageRow
from highway_engine.schemas.webhooks import Delivery, SavedWebhook, Webhook

if TYPE_CHECKING:
    S = TypeVar("S")
    FieldsOf: TypeAlias = Annotated[S, "A type checker sees the struct itself as the base class."]
else:

    class FieldsOf:
        """`FieldsOf[Struct]` is a base class that reads attributes from the record as a struct."""

        def __class_getitem__(cls, struct):
            return type(f"FieldsOf{struct.__name__}", (cls,), {"_struct": struct})

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(self._struct, name):
                raise AttributeError(f"{type(self).__name__} has no field {name!r}.")
            return getattr(self._typed, name)

        def __dir__(self):
            return [*super().__dir__(), *self._struct.__struct_fields__]


class Record(dict[str, Any]):
    _struct: ClassVar[type[msgspec.Struct]]

    @classmethod
    def wrap(cls, data: JsonObject) -> Self:
        return cls(data)

    @classmethod
    def wrap_all(cls, items: Iterable[JsonObject]) -> list[Self]:
        return [cls(item) for item in items]

    @cached_property
    def _typed(self) -> msgspec.Struct:
        return msgspec.convert(self, self._struct)


class HistoryMessage(msgspec.Struct):
    role: str
    content: str
    tool_calls: list[ToolCall] = msgspec.field(default_factory=list)
    tool_call_id: str | None = None
    name: str | None = None
    stopped: bool = False
    error: Failure | None = None
    agent: str | None = None
    staff: str | None = None
    attachments: list[Attachment] = msgspec.field(default_factory=list)


class EventRecord(Record, FieldsOf[EventView]):
    @cached_property
    def data(self) -> Payload | None:
        """The payload as its type's class, such as `MessageDelta`. None for a workflow's own."""
        struct = ENGINE_EVENTS.get(self["event_type"])
        return LogEvent.from_api(self).read_if(struct) if struct else None


class RunRecord(Record, FieldsOf[RunView]): ...


class UsageRecord(Record, FieldsOf[UsageRow]): ...


class LimitsRecord(Record, FieldsOf[LimitsInForce]): ...


class StepRecord(Record, FieldsOf[Step]): ...


class StepDetailRecord(Record, FieldsOf[StepDetail]): ...


class MessageRecord(Record, FieldsOf[HistoryMessage]): ...


class ApprovalRecord(Record, FieldsOf[Approval]): ...


class UserTokenRecord(Record, FieldsOf[UserToken]): ...


class DescriptionRecord(Record, FieldsOf[WorkflowDescription]): ...


class AttentionRecord(Record, FieldsOf[AttentionReport]): ...


class PeriodRecord(Record, FieldsOf[Period]): ...


class QueuesRecord(Record, FieldsOf[QueueList]): ...


class ScheduleRecord(Record, FieldsOf[ScheduleView]): ...


class FiringRecord(Record, FieldsOf[Firing]): ...


class WebhookRecord(Record, FieldsOf[Webhook]): ...


class SavedWebhookRecord(Record, FieldsOf[SavedWebhook]): ...


class DeliveryRecord(Record, FieldsOf[Delivery]): ...


class FileRecord(Record, FieldsOf[Attachment]): ...  # type: ignore[misc]


class MemoryRecord(Record, FieldsOf[Memory]): ...
