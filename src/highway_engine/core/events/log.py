"""An event as a log holds it, and as a workflow receives it."""

import builtins
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.events.messages import (
    INBOX_TYPES,
    SENT_TYPES,
    ClientMessage,
    SignalReceived,
    UpdateReceived,
)
from highway_engine.core.events.payload import (
    ENGINE_PREFIX,
    P,
    Payload,
    read_payload,
)
from highway_engine.core.limits import QUEUED_MESSAGE_BYTES, check_name
from highway_engine.core.values import Json, JsonObject, decode, encode

NO_TIME = datetime.min.replace(tzinfo=UTC)
"""The time of an event that is in no log yet. The engine's clock gives it one as it is added."""


class LogEvent(msgspec.Struct, gc=False):
    """One event of a log. The payload stays JSON text until somebody reads it."""

    type: str
    data: bytes
    at: datetime
    name: str | None = None
    """What the event is about: a step id, a variable, a message id or an inbox name."""
    seq: int = 0
    """The event's position in its run's log, known once it is committed."""
    fencing_token: int | None = None
    """The owner's token, stored as `epoch`; None if the event came from outside the run."""

    @classmethod
    def new(cls, payload: Payload, at: datetime = NO_TIME) -> Self:
        return cls(payload.type, encode(payload), at, payload.subject)

    @classmethod
    def custom(cls, type: str, payload: Json) -> Self:
        """An event of a workflow's own, whose payload has no struct."""
        return cls(type, encode(payload), NO_TIME)

    @classmethod
    def from_api(cls, shown: JsonObject) -> Self:
        """Rebuild an event as the API shows it, which is without its `name` and fencing token."""
        at, data = datetime.fromisoformat(shown["timestamp"]), msgspec.json.encode(shown["payload"])
        return cls(shown["event_type"], data, at, seq=shown["seq"])

    def read(self, struct: builtins.type[P]) -> P:
        """The payload, for a caller who knows that the engine wrote it with this struct."""
        try:
            return msgspec.json.decode(self.data, type=struct)
        except msgspec.ValidationError:
            return read_payload(struct, decode(self.data))

    def read_if(self, *structs: builtins.type[P]) -> P | None:
        """The payload, or None if the event has another type, or a workflow's own payload."""
        for struct in structs:
            if struct.type == self.type:
                if not struct.was_unreserved:
                    return self.read(struct)
                with suppress(msgspec.ValidationError):
                    return msgspec.json.decode(self.data, type=struct)
        return None

    @property
    def payload(self) -> Json:
        """The payload as plain JSON, for passing it on whole."""
        return decode(self.data)

    @property
    def is_message(self) -> bool:
        return self.type in INBOX_TYPES and self.name is not None

    @property
    def places(self) -> int:
        """What it counts against the limit of its run's inbox."""
        return 1 + len(self.data) // QUEUED_MESSAGE_BYTES if self.type in SENT_TYPES else 0


def sent_event(type: str, name: str, payload: Json) -> LogEvent:
    """A signal or an update, as a client sends it."""
    if check_name("A message's name", name).startswith(ENGINE_PREFIX):
        raise InvalidInput(f"Names that begin with {ENGINE_PREFIX} are the engine's own.")
    struct = UpdateReceived if type == UpdateReceived.type else SignalReceived
    return LogEvent.new(struct(name, payload))


class Message(msgspec.Struct, frozen=True):
    """An inbox event as a workflow receives it. It may be kept in a snapshot."""

    id: int
    name: str
    payload: Json
    wants_reply: bool = False

    def read(self, struct: type[P]) -> P:
        """The payload of one of the engine's own messages, such as an approval's decision."""
        return read_payload(struct, self.payload)

    @classmethod
    def from_event(cls, event: LogEvent) -> Self:
        payload = event.read(ClientMessage).payload if event.type in SENT_TYPES else event.payload
        return cls(event.seq, event.name or "", payload, event.type == UpdateReceived.type)
