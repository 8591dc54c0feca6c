"""A run: one execution of a workflow.

    pending -> running <-> sleeping -> completed | failed | cancelled

Any run that has not ended can also be `paused` by a person or a restore, or `parked` by the engine.
"""

import re
from enum import StrEnum
from uuid import UUID, uuid5

import msgspec

from highway_engine.core.events import LogEvent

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

    def derive_id(self, label: str) -> str:
        return derive_id(self.id, label)
