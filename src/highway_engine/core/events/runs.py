"""Events about a run as a whole: its status, its variables and its snapshots."""

from msgspec import field

from highway_engine.core.errors import Failure
from highway_engine.core.events.payload import NamedPayload, Payload
from highway_engine.core.values import Json, JsonObject


class WorkflowStarted(Payload):
    """Always the first event."""

    type = "workflow_started"
    workflow_name: str
    inputs: JsonObject
    seed: str
    user_id: str | None = None
    context: JsonObject = field(default_factory=dict)
    is_queued: bool = False
    """It has a limit or a named queue, so its time counts from when it gets a worker."""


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
    forced_by: str | None = None
    """Who ended the run at once, with no clean-up."""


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


class VariableSet(NamedPayload):
    """By default, a run token sees the value only if it is `public`."""

    type = "variable_set"
    value: Json
    public: bool = False


class VariableAppended(NamedPayload):
    """One more item of a list variable."""

    type = "variable_appended"
    item: Json


class SnapshotTaken(Payload, omit_defaults=False):
    """Replay starts here, with this state. The native runtime adds its position in the log."""

    type = "snapshot_taken"
    state: Json = None
    variables: JsonObject = field(default_factory=dict)
    operations: int = 0
    """How many steps and waits came before, so that ids stay unique."""
    last_message_id: int | None = None


class PatchApplied(NamedPayload):
    """`ctx.patched(name)` returned true."""

    type = "patch_applied"


class StreamReset(Payload):
    """Only in streams, never in a log: a failover lost events, so they restart from the first."""

    type = "stream_reset"
    was_unreserved = True
    reason: str


FINAL_TYPES = frozenset({WorkflowCompleted.type, WorkflowFailed.type, WorkflowCancelled.type})
