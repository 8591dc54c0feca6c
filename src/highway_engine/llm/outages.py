"""Decides how long a step waits for a model that is unavailable."""

import random

from highway_engine.core.events import AttemptFailed
from highway_engine.core.steps import current_step
from highway_engine.llm.errors import ModelUnavailable

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0


async def plan_wait(error: ModelUnavailable, outage_seconds: float) -> None:
    """Set the error's `outage_pause`, which `MODEL_RETRY` obeys.

    The outage began with the step's first failure in the log, so a restart does not prolong it.
    """
    step = current_step()
    events = await step.services.events_about(step.run.id, step.id) if step.attempt > 1 else []
    failures = [event.at for event in events if event.type == AttemptFailed.type]
    waited = (step.engine.clock.now() - failures[0]).total_seconds() if failures else 0
    if error.is_not_running and not failures:  # nobody has started it, so tell them now
        error.outage_pause = None
    else:
        error.outage_pause = next_pause(len(failures), outage_seconds - waited, error.retry_after)


def next_pause(earlier_failures: int, seconds_left: float, asked: float | None) -> float | None:
    """Doubles, with jitter so that waiting runs do not all return at once. None gives up."""
    if seconds_left <= 0 or (asked or 0) > seconds_left:
        return None
    backoff = min(_FIRST_PAUSE * 2.0 ** min(earlier_failures, 16), _LONGEST_PAUSE)
    pause = max(backoff * random.uniform(0.5, 1), (asked or 0) * random.uniform(1, 1.1))
    return min(pause, seconds_left)
