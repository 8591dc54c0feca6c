"""An approval: one question to a person, answered at most once."""

from datetime import datetime

import msgspec

from highway_engine.core.events import ApprovalKind
from highway_engine.core.values import Json, JsonObject

CANCEL_GRACE_SECONDS = 30
"""How long a cancellation is given to reach the descendants of the cancelled run."""


class Confirmation(msgspec.Struct, frozen=True):
    """Marks a request as an agent's, made before one of its tool calls."""

    chat_id: str | None = None
    """The run whose user withdraws the request by writing, stopping or leaving, if there is one.

    That user sees a role's request, but can neither decide nor withdraw it.
    """
    heard_up_to: int | None = None
    """The last `seq` of that run's log that the agent has handled. None means all of it."""
    tool_call: Json = None
    """The whole tool call, if the tool's own code must check an edit."""
    tool_call_id: str | None = None


class ApprovalRequest(msgspec.Struct, frozen=True):
    title: str
    description: str = ""
    approval_data: Json = None
    """What the person is shown. For a tool call: `{tool, arguments}`."""
    arguments_schema: JsonObject | None = None
    """If given, the person may edit `approval_data.arguments` within this JSON Schema."""
    expires_at: datetime | None = None
    alias: str | None = None
    """A key that the workflow chooses. It identifies the request as long as it is unique."""
    confirmation: Confirmation | None = None
    role: str | None = None

    @property
    def kind(self) -> ApprovalKind:
        return "tool_call" if self.confirmation else "workflow"
