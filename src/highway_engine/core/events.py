"""The events of a run's log: its journal, audit trail, stream, timeline and transcript.

`docs/events.md` lists the payload of each type.
"""

from datetime import datetime
from enum import StrEnum
from typing import Self

import msgspec

from highway_engine.core import clock
from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import QUEUED_MESSAGE_BYTES, check_name
from highway_engine.core.values import Json, decode, encode


class EventType(StrEnum):
    WORKFLOW_STARTED = "workflow_started"
    WORKFLOW_PAUSED = "workflow_paused"
    WORKFLOW_RESUMED = "workflow_resumed"
    WORKFLOW_PARKED = "workflow_parked"
    WORKFLOW_COMPLETED = "workflow_completed"
    WORKFLOW_FAILED = "workflow_failed"
    WORKFLOW_CANCELLED = "workflow_cancelled"
    WORKFLOW_FORKED = "workflow_forked"
    CANCEL_REQUESTED = "cancel_requested"
    CANCEL_DELIVERED = "cancel_delivered"
    SNAPSHOT_TAKEN = "snapshot_taken"
    PATCH_APPLIED = "patch_applied"
    VARIABLE_SET = "variable_set"
    VARIABLE_APPENDED = "variable_appended"

    STEP_STARTED = "step_started"
    STEP_COMPLETED = "step_completed"
    STEP_FAILED = "step_failed"
    STEP_CANCELLED = "step_cancelled"
    STEP_RESOLVED = "step_resolved"
    INTERRUPT_REQUESTED = "interrupt_requested"
    OUTCOME_DELIVERED = "outcome_delivered"
    RESULT_KEPT = "result_kept"

    WAIT_STARTED = "wait_started"
    WAIT_COMPLETED = "wait_completed"
    WAIT_CANCELLED = "wait_cancelled"
    SIGNAL_RECEIVED = "signal_received"
    UPDATE_RECEIVED = "update_received"
    UPDATE_REPLIED = "update_replied"

    CHILD_STARTED = "child_started"
    CHILD_ENDED = "child_ended"
    APPROVAL_REQUESTED = "approval_requested"
    APPROVAL_RESOLVED = "approval_resolved"

    MESSAGE_DELTA = "message_delta"
    MESSAGE_DISCARDED = "message_discarded"
    MESSAGE_COMPLETED = "message_completed"


STREAM_RESET = "stream_reset"
"""In no log. It tells a stream's reader that the events start again from the first."""

ENGINE_TYPES = frozenset({*EventType, STREAM_RESET})
FINAL_TYPES = frozenset(
    {EventType.WORKFLOW_COMPLETED, EventType.WORKFLOW_FAILED, EventType.WORKFLOW_CANCELLED}
)
SENT_TYPES = frozenset({EventType.SIGNAL_RECEIVED, EventType.UPDATE_RECEIVED})
INBOX_TYPES = SENT_TYPES | {
    EventType.APPROVAL_RESOLVED,
    EventType.CHILD_ENDED,
    EventType.STEP_RESOLVED,
}

# Inbox names with this prefix are the engine's own, so no client can send one.
ENGINE_PREFIX = "$"


def inbox_name(kind: EventType, subject: str) -> str:
    """The name under which a run waits for an approval, a child or a resolution."""
    return f"{ENGINE_PREFIX}{kind}:{subject}"


class LogEvent(msgspec.Struct, gc=False):
    """One line of a log. The payload stays JSON text until somebody needs its value."""

    type: str
    data: bytes
    at: datetime
    name: str | None = None
    """What the event is about: a step id, a variable, a message id or an inbox name."""
    seq: int = 0
    """The event's place in its run's log, known once it is committed."""
    epoch: int | None = None
    """The tenure of the worker that wrote it; None if it came from outside the run."""

    @classmethod
    def of(
        cls, type: str, payload: Json, name: str | None = None, at: datetime | None = None
    ) -> Self:
        return cls(type, encode(payload), at or clock.now(), name)

    @property
    def payload(self) -> Json:
        return decode(self.data)

    @property
    def is_message(self) -> bool:
        return self.type in INBOX_TYPES and self.name is not None

    @property
    def places(self) -> int:
        """What it counts against the limit of its run's inbox."""
        return 1 + len(self.data) // QUEUED_MESSAGE_BYTES if self.type in SENT_TYPES else 0


def sent_event(kind: EventType, name: str, payload: Json) -> LogEvent:
    """A signal or an update, as a client sends it."""
    if check_name("A message's name", name).startswith(ENGINE_PREFIX):
        raise InvalidInput(f"Names that begin with {ENGINE_PREFIX} are the engine's own.")
    return LogEvent.of(kind, {"name": name, "payload": payload}, name)


class Message(msgspec.Struct, frozen=True):
    """An inbox event as a workflow receives it. It may be kept in a snapshot."""

    id: int
    name: str
    payload: Json
    wants_reply: bool = False

    @classmethod
    def from_event(cls, event: LogEvent) -> Self:
        payload = event.payload
        return cls(
            id=event.seq,
            name=event.name or "",
            payload=payload["payload"] if event.type in SENT_TYPES else payload,
            wants_reply=event.type == EventType.UPDATE_RECEIVED,
        )
