"""Events that pass between a run and its clients, its children and its approvers."""

from datetime import datetime
from typing import Literal, TypeAlias

from msgspec import UNSET, UnsetType

from highway_engine.core.errors import Failure
from highway_engine.core.events.payload import NamedPayload, Payload, inbox_name
from highway_engine.core.events.steps import StepResolved
from highway_engine.core.values import Json, JsonObject

Verdict: TypeAlias = Literal["approved", "rejected", "expired", "superseded", "cancelled"]
ApprovalKind: TypeAlias = Literal["tool_call", "workflow"]


class ChildStarted(Payload):
    """The child has a log of its own."""

    type = "child_started"
    run_id: str
    workflow_name: str
    is_limited: bool = False
    """It starts only once its workflow's limits allow."""


class ChildEnded(Payload):
    """A child run reached its final status."""

    type = "child_ended"
    run_id: str
    status: str
    output: Json
    error: Failure | None

    @property
    def subject(self) -> str:
        return inbox_name(self.type, self.run_id)


class ClientMessage(NamedPayload):
    """A signal or an update."""

    payload: Json


class SignalReceived(ClientMessage):
    """A message whose sender expects no reply."""

    type = "signal_received"


class UpdateReceived(ClientMessage):
    """A message whose sender waits for a reply."""

    type = "update_received"


class UpdateReplied(Payload):
    """The reply to the update whose `seq` is `update_id`."""

    type = "update_replied"
    update_id: int
    result: Json

    @property
    def subject(self) -> str:
        return str(self.update_id)


class ApprovalRequested(Payload, omit_defaults=False, kw_only=True):
    """The run `workflow_run_id` asks a person for a decision."""

    type = "approval_requested"
    approval_key: str
    workflow_run_id: str
    kind: ApprovalKind | UnsetType = UNSET
    title: str
    description: str
    approval_data: Json
    arguments_schema: JsonObject | None
    expires_at: datetime | None
    alias: str | None = None
    tool_call_id: str | UnsetType = UNSET
    """The agent's tool call that waits for this approval. 0.1.0 did not record it."""
    role: str | UnsetType = UNSET
    """Only a token with this role can decide the approval."""


# Frozen, because workflows get it from `decision()` and may put it in a set. msgspec allows that.
class ApprovalResolved(Payload, omit_defaults=False, frozen=True):  # type: ignore[misc]
    """The one decision on an approval."""

    type = "approval_resolved"
    approval_key: str
    status: Verdict
    decided_at: datetime
    decided_by: str | None = None
    comment: str = ""
    arguments: JsonObject | None = None
    """The arguments that were approved, with the person's edits."""
    cancelled_run_id: str | None = None
    """The run whose cancellation withdrew the request: the one that asked, or an ancestor."""
    ask_again: JsonObject | None = None
    """The request to make again, in a fork or a retry that may not reuse the original's answer."""
    role: str | UnsetType = UNSET
    """Only a token with this role can decide the approval."""
    decider_roles: tuple[str, ...] | UnsetType = UNSET
    """The roles of the token that decided, if it had any."""

    @property
    def subject(self) -> str:
        return inbox_name(self.type, self.approval_key)

    @property
    def approved(self) -> bool:
        return self.status == "approved"


SENT_TYPES = frozenset({SignalReceived.type, UpdateReceived.type})
INBOX_TYPES = SENT_TYPES | {ApprovalResolved.type, ChildEnded.type, StepResolved.type}
