"""What every event's payload has in common."""

from contextlib import suppress
from typing import Any, ClassVar, TypeVar

import msgspec

from highway_engine.core.values import JsonObject

# Inbox names with this prefix are the engine's own, so no client can send one.
ENGINE_PREFIX = "$"


def inbox_name(type: str, subject: str) -> str:
    """The name under which a run waits for an approval, a child or a resolution."""
    return f"{ENGINE_PREFIX}{type}:{subject}"


class Payload(msgspec.Struct, omit_defaults=True):
    """The base of every payload. A field that has its default value is not stored.

    A field that is added later needs a default, because older logs do not have it.
    """

    type: ClassVar[str]
    was_unreserved: ClassVar[bool] = False
    """Version 0.1.0 let workflows emit this type, so a log may hold it with any payload."""

    @property
    def subject(self) -> str | None:
        """The name by which the event is indexed: see `LogEvent.name`."""
        return None


class NamedPayload(Payload):
    name: str

    @property
    def subject(self) -> str:
        return self.name


P = TypeVar("P", bound=Payload)


def read_payload(struct: type[P], stored: JsonObject) -> P:
    """A payload from its JSON form. A value that has the wrong type is kept as it is.

    Nothing checks the types of labels, titles and error codes when a workflow supplies them.
    """
    with suppress(msgspec.ValidationError):
        return msgspec.convert(stored, struct)
    values: dict[str, Any] = {}
    for field in msgspec.structs.fields(struct):
        if field.required or field.name in stored:
            values[field.name] = value = stored.get(field.name)
            with suppress(msgspec.ValidationError):
                values[field.name] = msgspec.convert(value, field.type)
    return struct(**values)
