"""Events about steps and waits."""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, UnsetType

from highway_engine.core.errors import Failure
from highway_engine.core.events.payload import Payload, inbox_name
from highway_engine.core.flow import Limit
from highway_engine.core.values import Json


class StepEvent(Payload):
    step_id: str

    @property
    def subject(self) -> str:
        return self.step_id


class StepQueued(StepEvent):
    """The step waits for room under its limits. Its `step_started` ends the wait."""

    type = "step_queued"
    was_unreserved = True
    name: str
    concurrency: Limit | None
    rate: Limit | None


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
    was_unreserved = True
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
