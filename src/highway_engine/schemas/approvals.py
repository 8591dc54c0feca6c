"""Approvals and decisions."""

from datetime import datetime
from typing import Literal

import msgspec

from highway_engine.core.events import ApprovalKind, Verdict
from highway_engine.core.values import Json, JsonObject
from highway_engine.schemas.common import Paged


class Change(msgspec.Struct):
    asked: Json
    approved: Json


class Approval(msgspec.Struct):
    approval_key: str
    workflow_run_id: str
    root_run_id: str
    workflow_name: str
    kind: ApprovalKind
    """`tool_call` if an agent asks before one of its calls; `workflow` for any other request."""
    status: str
    title: str
    description: str
    approval_data: Json
    arguments_schema: JsonObject | None
    created_at: datetime
    expires_at: datetime | None
    alias: str | None = None
    decided_at: datetime | None = None
    decided_by: str | None = None
    comment: str = ""
    arguments: JsonObject | None = None
    changes: dict[str, Change] = {}
    """The arguments that the approver edited."""
    chat_run_id: str | None = None
    """The chat that shows it, if any. Unless it has a `role`, a new message there withdraws it."""
    role: str | None = None
    """Only a token with this role can decide it."""
    user_id: str | None = None
    """The user whose run asks."""
    tool_call_id: str | None = None
    """If an edit needs another role's approval, both requests have the same."""

    @property
    def shown_arguments(self) -> JsonObject | None:
        data = self.approval_data
        shown = data.get("arguments") if isinstance(data, dict) else None
        return shown if isinstance(shown, dict) else None


class ApprovalQuery(Paged, kw_only=True):
    workflow_run_id: str | None = None
    """A root run's approvals include its children's."""
    status: Literal["pending"] | Verdict | None = None
    role: str | None = None


class ApprovalList(msgspec.Struct):
    approvals: list[Approval]


class Rejection(msgspec.Struct):
    comment: str | None = None


class Consent(Rejection, forbid_unknown_fields=True):
    arguments: JsonObject | None = None
    """Edits. They replace the shown arguments of the same names, and are checked as those were."""
