"""Signals and updates."""

from datetime import datetime
from typing import Any, Literal

import msgspec

from highway_engine.schemas.common import PageSize, Seconds

MessageStatus = Literal["PENDING", "PROCESSING", "COMPLETED", "FAILED"]


class Update(msgspec.Struct, forbid_unknown_fields=True):
    update_name: str
    update_payload: Any = msgspec.field(default_factory=dict)
    timeout_seconds: Seconds = 30
    wait: bool = True


class StreamedUpdate(msgspec.Struct, forbid_unknown_fields=True):
    update_name: str
    update_payload: Any = msgspec.field(default_factory=dict)
    types: list[str] = []
    """Of the events to send between the update and its reply. By default, all."""


class Signal(msgspec.Struct, forbid_unknown_fields=True):
    signal_name: str
    signal_payload: Any = msgspec.field(default_factory=dict)


class UpdateAnswer(msgspec.Struct):
    workflow_run_id: str
    update_id: int
    result: Any = None


class SignalReceipt(msgspec.Struct):
    workflow_run_id: str
    signal_id: int


class SentMessage(msgspec.Struct):
    id: int
    name: str
    payload: Any
    received_at: datetime
    status: MessageStatus
    result: Any


class Latest(msgspec.Struct):
    limit: PageSize = 50


class MessageFilter(Latest):
    update_name: str | None = None
    status: Literal[MessageStatus, "TIMEOUT"] | None = None
    """`TIMEOUT` matches nothing: an update stays stored when its sender stops waiting."""


class Updates(msgspec.Struct):
    updates: list[SentMessage]


class Signals(msgspec.Struct):
    signals: list[SentMessage]
