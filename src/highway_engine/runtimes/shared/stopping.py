"""Ends an attempt whose caller was cancelled, and finds out whether it took effect."""

import asyncio
from contextlib import suppress

from highway_engine.core.events import LogEvent
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.shared.step_attempt import StepAttempt

GRACE_SECONDS = 20
"""After this a step that has not ended is abandoned, and its outcome is unknown."""


async def stop_attempt(
    call: StepCall, step: StepAttempt, attempt: asyncio.Task[LogEvent | BaseException]
) -> LogEvent:
    """The step's last event, once its function and its threads have ended."""
    step.is_stopping, is_in_thread = True, bool(step.threads)
    attempt.cancel()
    with suppress(TimeoutError):
        async with asyncio.timeout(GRACE_SECONDS):
            await asyncio.wait([attempt])
            while step.threads:
                await asyncio.sleep(0.01)
    if attempt.cancel() or step.threads:
        return call.cancelled(outcome_unknown=True)
    if attempt.cancelled():  # before it began
        return call.cancelled(outcome_unknown=False)
    result = attempt.result()
    if isinstance(result, asyncio.CancelledError):  # a request that it had sent may yet arrive
        return call.cancelled(outcome_unknown=not call.repeatable, interrupted=not is_in_thread)
    return result if isinstance(result, LogEvent) else call.failed(step.attempt, result, None)
