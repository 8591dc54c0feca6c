"""A run: one execution of a workflow.

    pending -> running <-> sleeping -> completed | failed | cancelled

Any run that has not ended can also be `paused` by a person or a restore, or `parked` by the engine.
"""

import re
from enum import StrEnum
from typing import Self
from uuid import UUID, uuid5

import msgspec

from highway_engine.core.errors import InvalidInput
from highway_engine.core.events import LogEvent
from highway_engine.core.flow import CONTEXT_KEY, USER_KEY, is_key_of_run, key_value
from highway_engine.core.limits import MAX_CONTEXT_BYTES, check_name
from highway_engine.core.values import JsonObject, decode, encode

_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SLEEPING = "sleeping"
    PAUSED = "paused"
    PARKED = "parked"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINAL_STATUSES = frozenset({Status.COMPLETED, Status.FAILED, Status.CANCELLED})


def status_after(final: LogEvent) -> Status:
    return Status(final.type.removeprefix("workflow_"))


def is_uuid(text: str) -> bool:
    return _UUID.fullmatch(text) is not None


def derive_id(owner_id: str, label: str) -> str:
    return str(uuid5(UUID(owner_id), label))


class Identity(msgspec.Struct, frozen=True, omit_defaults=True):
    """Whom a run is for. Its children, retries and forks are for the same."""

    user_id: str | None = None
    context_json: str | None = None
    """Kept as text, so that code which changes its copy changes nobody else's."""

    @classmethod
    def of(cls, user_id: str | None, context: JsonObject | None) -> Self:
        if user_id is not None:
            check_name("A user's id", user_id)
        if len(data := encode(context or {})) > MAX_CONTEXT_BYTES:
            raise InvalidInput(
                f"A context of {len(data):,} bytes is over the limit of {MAX_CONTEXT_BYTES:,}. "
                "Give ids, and let tools look up the rest."
            )
        return cls(user_id, data.decode() if context else None)

    @property
    def context(self) -> JsonObject:
        return decode(self.context_json) if self.context_json else {}


ANONYMOUS = Identity()


class RunInfo(msgspec.Struct, frozen=True):
    """What never changes about a run."""

    id: str
    tenant_id: str
    workflow_name: str
    definition_id: str | None = None
    """The stored definition that it runs; None for a Python workflow."""
    parent_id: str | None = None
    root_id: str | None = None
    """The top-level run that a child run descends from."""
    identity: Identity = ANONYMOUS

    @property
    def user_id(self) -> str | None:
        return self.identity.user_id

    def derive_id(self, label: str) -> str:
        return derive_id(self.id, label)

    def key_value(self, key: str | None, inputs: JsonObject) -> str:
        """The value of a limit's key. No input can stand in for the run's user or context."""
        if key and is_key_of_run(key):
            context = {CONTEXT_KEY + name: value for name, value in self.identity.context.items()}
            inputs = {USER_KEY: self.user_id, **context}
        return key_value(key, inputs)
