"""The events of a run's log, and one struct for the payload of each type that the engine writes.

The conversation's structs are in `chat/events.py`. Docstrings here are shown to users, in the
OpenAPI document and in the manual. Type names, field names and their order are stored data.
"""

import builtins
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from highway_engine.core.errors import Failure, InvalidInput
from highway_engine.core.limits import QUEUED_MESSAGE_BYTES, check_name
from highway_engine.core.values import Json, JsonObject, decode, encode

Verdict: TypeAlias = Literal["approved", "rejected", "expired", "superseded", "cancelled"]
ApprovalKind: TypeAlias = Literal["tool_call", "workflow"]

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


class WorkflowStarted(Payload):
    """Always the first event."""

    type = "workflow_started"
    workflow_name: str
    inputs: JsonObject
    seed: str
    user_id: str | None = None
    context: JsonObject = {}


class WorkflowPaused(Payload):
    """No step starts until the run is resumed. A pause after a restore also has `error`."""

    type = "workflow_paused"
    by: str
    error: Failure | None = None


class WorkflowResumed(Payload):
    """A paused or parked run continues."""

    type = "workflow_resumed"
    by: str


class WorkflowParked(Payload):
    """The engine suspended the run. `workflow_resumed` follows if it recovers."""

    type = "workflow_parked"
    error: Failure

    @property
    def subject(self) -> str:
        return "parked"


class CancelRequested(Payload):
    """Somebody asked the run to stop."""

    type = "cancel_requested"
    reason: str
    by: str


class CancelDelivered(Payload):
    """The workflow's code was cancelled, and may clean up."""

    type = "cancel_delivered"
    reason: str


class WorkflowCompleted(Payload):
    """Final."""

    type = "workflow_completed"
    output: Json


class WorkflowFailed(Payload):
    """Final."""

    type = "workflow_failed"
    error: Failure


class WorkflowCancelled(Payload):
    """Final."""

    type = "workflow_cancelled"
    reason: str


class WorkflowForked(Payload):
    """The events before this one are copies from the run `run_id`, up to the step `step_id`."""

    type = "workflow_forked"
    run_id: str
    step_id: str
    retried: list[str] | None = None
    """The steps that run again under their original idempotency keys. 0.1.0 did not list them."""
    written_in: str | None = None
    """The run that first wrote the last of the copies. If absent, it is `run_id`."""


class RouteChosen(Payload):
    """A definition's condition or switch chose the next task."""

    type = "route_chosen"
    was_unreserved = True
    task_id: str
    result: Json
    next_task: str | None


class WorkflowTerminated(Payload):
    """A definition's `terminate` task ran. The final event follows."""

    type = "workflow_terminated"
    was_unreserved = True
    task_id: str
    status: str
    result: Json
    reason: str


class _Named(Payload):
    name: str

    @property
    def subject(self) -> str:
        return self.name


class VariableSet(_Named):
    """By default, a run token sees the value only if it is `public`."""

    type = "variable_set"
    value: Json
    public: bool = False


class VariableAppended(_Named):
    """One more item of a list variable."""

    type = "variable_appended"
    item: Json


class SnapshotTaken(Payload, omit_defaults=False):
    """Replay starts here, with this state. The native runtime adds its position in the log."""

    type = "snapshot_taken"
    state: Json = None
    variables: JsonObject = {}
    operations: int = 0
    """How many steps and waits came before, so that ids stay unique."""
    last_message_id: int | None = None


class PatchApplied(_Named):
    """`ctx.patched(name)` returned true."""

    type = "patch_applied"


class StepEvent(Payload):
    step_id: str

    @property
    def subject(self) -> str:
        return self.step_id


class StepStarted(StepEvent, kw_only=True):
    """Committed before the step's function is called.

    A new attempt with no `step_failed` before it means that the worker was lost.
    """

    type = "step_started"
    name: str
    kind: str
    attempt: int
    worker: str
    worker_id: int | UnsetType | None = UNSET
    """Only on Temporal."""
    repeatable: bool = True
    fingerprint: str | None = None
    """A digest of the input, which replay compares."""
    input: Json


class StepCheckpointed(StepEvent):
    """A long tool has saved where it is. Its next attempt goes on from `value`."""

    type = "step_checkpointed"
    value: Json


class StepCompleted(StepEvent):
    """The step's function returned `output`."""

    type = "step_completed"
    name: str
    output: Json
    undelivered: bool = False


class AttemptFailed(StepEvent):
    """An attempt failed. It was the last if `retry_at` is null.

    The error code `outcome_unknown` marks an unrepeatable step that was cut off.
    """

    type = "step_failed"
    name: str
    attempt: int
    error: Failure
    retry_at: datetime | None
    undelivered: bool = False


class StepCancelled(StepEvent):
    """The step was cancelled. `outcome_unknown` is true if it may or may not take effect."""

    type = "step_cancelled"
    name: str
    outcome_unknown: bool
    interrupted: bool | None = None
    """True if an async step was cut short, so a request that it had sent may still arrive."""
    undelivered: bool = False


class StepResolved(StepEvent):
    """An operator settled an unknown outcome."""

    type = "step_resolved"
    outcome: Literal["completed", "failed", "retry"]
    output: Json
    comment: str
    by: str

    @property
    def subject(self) -> str:
        return inbox_name(self.type, self.step_id)


class InterruptRequested(StepEvent):
    """On Temporal, the workflow asks the worker that runs the step to stop it."""

    type = "interrupt_requested"
    was_unreserved = True


class OutcomeDelivered(StepEvent):
    """The workflow received an outcome that was logged earlier as `undelivered`."""

    type = "outcome_delivered"
    was_unreserved = True


class ResultKept(Payload, kw_only=True):
    """A fork or a retry reuses this result if it calls the step with the same input."""

    type = "result_kept"
    was_unreserved = True
    step_id: str
    name: str
    output: Json
    undelivered: bool = False
    fingerprint: str


class _WaitEvent(Payload):
    wait_id: str

    @property
    def subject(self) -> str:
        return self.wait_id


class WaitStarted(_WaitEvent):
    """With no `events` it is a timer. Not logged if a message was already in the inbox."""

    type = "wait_started"
    events: tuple[str, ...]
    deadline: datetime | None
    label: str | None


class WaitCompleted(_WaitEvent):
    """`message_seq` is the message that ended the wait, or null if the deadline came first."""

    type = "wait_completed"
    message_seq: int | None


class WaitCancelled(_WaitEvent):
    """The workflow stopped waiting."""

    type = "wait_cancelled"


class ChildStarted(Payload):
    """The child has a log of its own."""

    type = "child_started"
    run_id: str
    workflow_name: str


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


class ClientMessage(_Named):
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


class StreamReset(Payload):
    """Only in streams, never in a log: a failover lost events, so they restart from the first."""

    type = "stream_reset"
    was_unreserved = True
    reason: str


FINAL_TYPES = frozenset({WorkflowCompleted.type, WorkflowFailed.type, WorkflowCancelled.type})
SENT_TYPES = frozenset({SignalReceived.type, UpdateReceived.type})
INBOX_TYPES = SENT_TYPES | {ApprovalResolved.type, ChildEnded.type, StepResolved.type}

P = TypeVar("P", bound=Payload)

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
