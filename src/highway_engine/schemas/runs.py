"""Starting, finding and controlling runs."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from highway_engine.core.errors import Failure
from highway_engine.core.runs import Status
from highway_engine.core.values import JsonObject
from highway_engine.schemas.common import Paged, PageSize, Seconds, Version
from highway_engine.schemas.definitions import WorkflowSource
from highway_engine.schemas.queues import Priority, WaitingFor
from highway_engine.schemas.usage import UsageRow

Attention = Literal["unknown_outcome", "parked", "failed", "no_worker", "with_staff"]
RunAction = Literal["pause", "resume", "signal", "resolve", "cancel", "retry", "fork", "delete"]


class LinkedRun(msgspec.Struct):
    """One end of a retry or a fork."""

    workflow_run_id: str
    status: Status
    kind: Literal["retry", "fork"]
    step_id: str | None
    """The step from which the new run goes on. Null if it starts afresh."""


class CancelRequest(msgspec.Struct):
    by: str
    reason: str
    requested_at: datetime
    is_cleaning_up: bool
    """False until a worker has passed the request to the run's code."""


class UnknownOutcome(msgspec.Struct):
    """A step that was cut off and may or may not have taken effect, which nobody has resolved."""

    workflow_run_id: str
    workflow_name: str
    step_id: str
    step_name: str
    at: datetime
    can_resolve: bool
    """False if its run is a sub-agent that has ended."""


class RunView(msgspec.Struct, omit_defaults=True):
    workflow_run_id: str
    workflow_name: str
    status: Status
    current_step: str | None
    inputs: JsonObject | None
    result: JsonObject | None
    error: Failure | None
    progress: dict[str, int]
    parent_run_id: str | None
    definition_id: str | None
    runtime: str
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None
    last_seq: int
    title: str | None
    """The start of the user's first message."""
    last_activity_at: datetime
    """The time of the conversation's last message, or else of the run's last event."""
    cost_usd: float | None
    """Of the model calls whose price is known. Null if none's is."""
    usage: UsageRow | None
    """With its children's. In the response to a submission, this, the cost and title are null."""
    user_id: str | None
    context: JsonObject | None = None
    """Absent if the run has none, and for a user's token."""
    cancel_requested: CancelRequest | None = None
    """Present from a request to cancel until the run has ended."""
    origin: LinkedRun | None = None
    """The run that this one retries, or was forked from."""
    successors: list[LinkedRun] | None = None
    """Its latest 100 retries and forks, newest first."""
    schedule_id: str | None = None
    """The schedule that started it."""
    unknown_outcomes: list[UnknownOutcome] | None = None
    """Its own and its descendants', oldest first and at most 100. Absent if there is none."""
    staff: str | None = None
    """Who has taken its chat over, until they give it back."""
    actions: list[RunAction] | None = None
    """What this token may do to the run now. Absent in lists."""
    queue: str | None = None
    """Absent if it is the default."""
    priority: int = 0
    """Absent if it is 0."""
    waiting_for: WaitingFor | None = None
    """Present while a limit or the lack of a worker keeps the run from going on."""
    warnings: list[JsonObject] | None = None
    """Only in the response to a submission: likely mistakes in its definition."""


class Submission(WorkflowSource, kw_only=True):
    user_id: str | None = None
    """Whom the run is for. Its children, retries and forks inherit this and `context`."""
    context: JsonObject | None = None
    """Facts for tools, instructions and approval rules. No model or user's token is shown it."""
    priority: Priority | None = None
    """Where runs wait for a limit or a worker, a higher one goes first. The default is 0."""
    execute: bool = True
    """False only stores the definition."""
    version: Version | str | None = None
    """With `workflow_name`, a number picks a stored version."""
    tasks: JsonObject | None = None
    """Present if the body is a bare definition, as when a file is posted as it is."""


class Waiting(msgspec.Struct):
    wait: Seconds = 0


class RunQuery(Paged, kw_only=True):
    page_size: PageSize = 20
    status: str | None = None
    """One status, or several with commas between."""
    workflow_name: str | None = None
    q: Annotated[str, msgspec.Meta(max_length=500)] = ""
    """Only conversations in which all of these words were said."""
    search: Annotated[str, msgspec.Meta(max_length=500)] = ""
    """Words as for `q`, or the start of a run's id, part of a workflow's name, or a user's id."""
    attention: Attention | None = None
    """Only runs that need a person for this reason."""
    conversations: bool = False
    """Only runs in which a user has written."""
    parent_run_id: str | None = None
    user_id: str | None = None
    days: Annotated[float, msgspec.Meta(gt=0, le=36500)] | None = None
    cursor: str | None = None
    """The `next_cursor` of the page before. Unlike `page`, it costs the same at any depth."""


class RunList(msgspec.Struct):
    workflows: list[RunView]
    next_cursor: str | None


class Cancellation(msgspec.Struct):
    reason: str | None = None
    force: bool = False
    """End the run at once, with no clean-up."""


class RetryOptions(msgspec.Struct):
    from_start: bool = False


class ForkOptions(msgspec.Struct):
    step_id: str
    force: bool = False
    """Fork even if that could repeat an unrepeatable step or a child."""


class NewRun(msgspec.Struct):
    original_workflow_run_id: str
    workflow_run_id: str
    new_workflow_run_id: str
    new_run_id: str
    message: str
