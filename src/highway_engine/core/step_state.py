"""A step's state, folded from its events. Both runtimes, forks and the API use this one fold."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from highway_engine.core.errors import Failure, Interrupted
from highway_engine.core.events import (
    AttemptFailed,
    LogEvent,
    StepCancelled,
    StepCompleted,
    StepResolved,
    StepStarted,
)
from highway_engine.core.values import Json

StepStatus: TypeAlias = Literal[
    "running", "sleeping", "succeeded", "failed", "cancelled", "outcome_unknown"
]

ATTEMPT_END_TYPES = frozenset({StepCompleted.type, AttemptFailed.type, StepCancelled.type})
STEP_TYPES = ATTEMPT_END_TYPES | {StepStarted.type, StepResolved.type}


class _Progress(msgspec.Struct, gc=False):
    """The fields of the step events that the fold needs. Inputs and outputs are not decoded."""

    attempt: int = 0
    error: Json = None
    retry_at: datetime | None = None
    outcome_unknown: bool = False
    outcome: str = ""
    undelivered: bool = False


_read_progress = msgspec.json.Decoder(_Progress).decode


@dataclass(slots=True)
class StepState:
    attempts: int = 0
    failures: int = 0
    retry_at: datetime | None = None
    """When the next attempt is due, while the step waits to be retried."""
    error: Failure | None = None
    """The latest failure, until an attempt succeeds."""
    ended_as: StepStatus | None = None
    undelivered: bool = False
    """The step's outcome was logged before the workflow could receive it."""

    @property
    def under_way(self) -> bool:
        """An attempt has started, and its end is not known."""
        return self.attempts > 0 and self.retry_at is None and self.ended_as is None

    @property
    def status(self) -> StepStatus:
        return self.ended_as or ("sleeping" if self.retry_at else "running")

    def apply(self, event: LogEvent) -> None:
        """Take the step's next event, whose type is one of STEP_TYPES."""
        progress = _read_progress(event.data)
        self.retry_at, self.undelivered = progress.retry_at, progress.undelivered
        match event.type:
            case StepStarted.type:
                self.attempts, self.ended_as = progress.attempt, None
            case StepCompleted.type:
                self.error, self.ended_as = None, "succeeded"
            case AttemptFailed.type:
                self.attempts, self.error = progress.attempt, progress.error
                self.failures += 1
                if self.retry_at is None:
                    is_unknown = progress.error["code"] == Interrupted.code
                    self.ended_as = "outcome_unknown" if is_unknown else "failed"
            case StepCancelled.type:
                self.ended_as = "outcome_unknown" if progress.outcome_unknown else "cancelled"
            case StepResolved.type:
                self.ended_as = "succeeded" if progress.outcome == "completed" else "failed"


def step_id_of(event: LogEvent) -> str:
    """For an event whose type is one of STEP_TYPES."""
    if event.type == StepResolved.type:  # which is named for the inbox
        return event.read(StepResolved).step_id
    return event.name or ""
