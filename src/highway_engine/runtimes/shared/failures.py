"""What follows when an attempt does not succeed: a retry, a final failure or an unknown outcome.

`Interrupted` means that the attempt may or may not have taken effect. A repeatable step treats it
as any other failure. An unrepeatable step is never retried after it, and its outcome is unknown.
"""

import logging
from datetime import timedelta

from highway_engine.core.clock import Clock
from highway_engine.core.errors import (
    EngineError,
    Failure,
    Interrupted,
    OutcomeUnknown,
    StepFailed,
    describe,
)
from highway_engine.core.events import AttemptFailed, LogEvent, StepCancelled
from highway_engine.core.steps import StepCall

logger = logging.getLogger(__name__)


def retry_delay(call: StepCall, failures: int, error: BaseException) -> float | None:
    """The seconds until the next attempt, or None if this failure is final."""
    if call.retry is None or (isinstance(error, Interrupted) and not call.repeatable):
        return None
    return call.retry.pause_after(failures, error)


def fail_attempt(
    call: StepCall, run_id: str, attempt: int, failures: int, error: BaseException, clock: Clock
) -> LogEvent:
    """The `step_failed` event, with a `retry_at` unless it is final. `failures` counts this one."""
    if not isinstance(error, EngineError):
        logger.info("Step %s of run %s failed", call.id, run_id, exc_info=error)
    delay = retry_delay(call, failures, error)
    retry_at = None if delay is None else clock.now() + timedelta(seconds=delay)
    return call.failed(attempt, error, retry_at)


def abandon_step(call: StepCall, under_way: bool) -> LogEvent:
    """The `step_cancelled` event of a step whose end nobody waits for."""
    return call.cancelled(outcome_unknown=under_way and not call.repeatable)


def error_for_caller(call: StepCall, failure: Failure) -> EngineError:
    """What the workflow's code receives for a final failure."""
    is_unknown = failure["code"] == Interrupted.code and not call.repeatable
    return (OutcomeUnknown if is_unknown else StepFailed)(failure, call.id)


def unknown_after_cancel(outcome: LogEvent) -> OutcomeUnknown | None:
    """The cause to attach to a caller's cancellation, if its step may have taken effect."""
    match ended := outcome.read_if(StepCancelled, AttemptFailed):
        case (
            StepCancelled(outcome_unknown=True)
            | StepCancelled(interrupted=True)
            | AttemptFailed(error={"code": Interrupted.code})
        ):
            message = f"Step '{ended.name}' was cancelled, and may or may not take effect."
            return OutcomeUnknown(describe(Interrupted(message)), ended.step_id)
    return None
