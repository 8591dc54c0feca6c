"""Keeps an unrepeatable step from running again after a failover has lost its record.

The run is replayed from the shortened log, and reaches the step again. If a worker remembers making
the same call, the new attempt adopts that call's outcome, and the function is not called.
"""

import asyncio
import logging

import msgspec

from highway_engine.core.errors import Failure, Interrupted, RecordedError, describe
from highway_engine.core.events import LogEvent, StepStarted
from highway_engine.core.fingerprints import fingerprint
from highway_engine.core.runs import derive_id
from highway_engine.core.steps import StepCall, attempt_over
from highway_engine.core.values import Json
from highway_engine.runtimes.shared.failures import retry_delay
from highway_engine.runtimes.shared.step_attempt import StepAttempt, attempt_step
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.reader import Position
from highway_engine.store.recovery.lost_steps import LostStep
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2


class _StoredOutcome(msgspec.Struct):
    """A stored outcome: the payload of `step_completed`, or a failure."""

    output: Json = None
    error: Failure | None = None
    may_retry: bool = False


async def make_attempt(
    store: Store, call: StepCall, step: StepAttempt, started: LogEvent
) -> LogEvent:
    """Return the step's `step_completed`, or raise its error. `started` must be committed."""
    if call.repeatable:
        return call.returned(await attempt_step(call, step))
    worker = store.failover.worker_ids[-1] if store.failover.worker_ids else None
    digest = _digest(call, started)
    this = LostStep(step.run.id, call.id, started.at, call.name, digest, call.cause, worker)
    attempt_id = _attempt_id(call, step.attempt)

    if not store.failover.is_clear:  # committing `started` would have revealed a failover
        lost = await retry_unavailable(_lost_steps, store, Position.of(step.run.id, started))
        for earlier in lost:
            is_same = (earlier.name, earlier.fingerprint) == (this.name, this.fingerprint)
            if is_same and (completed := await _adopt(store, call, earlier, attempt_id)):
                return completed
        if same_id := [earlier for earlier in lost if earlier.step_id == call.id]:
            if any(other.cause == call.cause and not other.used_by for other in same_id):
                raise _input_changed(call)
            if any(other.fingerprint != digest for other in same_id):
                # A new message has led to another call, which must not get the lost one's key.
                step.began_in = derive_id(step.run.id, digest)

    remembered = store.lost_steps.begin(this, started.seq, attempt_id)
    try:
        completed = call.returned(await attempt_step(call, step))
    except BaseException as error:
        cause = call.cut_off() if isinstance(error, asyncio.CancelledError) else error
        failed = _StoredOutcome(
            error=describe(cause), may_retry=retry_delay(call, 1, cause) is not None
        )
        store.lost_steps.end(remembered, msgspec.json.encode(failed))
        raise
    store.lost_steps.end(remembered, completed.data)
    return completed


async def recover_attempt(store: Store, call: StepCall, run_id: str, attempt: int) -> LogEvent:
    """The outcome of an attempt whose worker was lost, if it stored one. Else it is unknown."""
    attempt_id = _attempt_id(call, attempt)
    for earlier in await retry_unavailable(_lost_steps, store, Position(run_id, 1, None)):
        is_this = earlier.used_by == attempt_id
        if is_this and (completed := await _adopt(store, call, earlier, attempt_id)):
            return completed
    raise call.cut_off()


def _digest(call: StepCall, started: LogEvent) -> str:
    """Identifies a call if the run reaches it again, perhaps under a different step id."""
    match started.read(StepStarted).input:
        case {"tool_call_id": _, "arguments": arguments}:  # a model gives each call a new id
            return fingerprint(arguments)
        case None:  # the input is hidden, so use the message that led to the call
            return f"after {call.cause}"
    return str(call.fingerprint)


async def _lost_steps(store: Store, reached: Position) -> list[LostStep]:
    await store.failover.wait_for_workers()
    lost = await store.lost_steps.of_run(reached.run_id)
    if await store.events.has_lost(reached):
        await store.feed.verify(reached.run_id)
        raise attempt_over()
    return lost


async def _adopt(
    store: Store, call: StepCall, earlier: LostStep, attempt_id: str
) -> LogEvent | None:
    """Return or raise the lost call's outcome. None if another attempt has adopted it."""
    while found := await retry_unavailable(store.lost_steps.use, earlier, attempt_id):
        stored, is_worker_alive = found
        if stored:
            logger.info("Step %s of run %s adopts a lost step's outcome", call.id, earlier.run_id)
            outcome = msgspec.json.decode(stored, type=_StoredOutcome)
            if outcome.error is None:
                return call.completed(outcome.output)
            error = RecordedError(outcome.error)
            error.retryable = outcome.may_retry
            raise error
        if not is_worker_alive:
            raise call.cut_off()
        await asyncio.sleep(POLL_SECONDS)
    return None


def _attempt_id(call: StepCall, attempt: int) -> str:
    return f"{call.id}#{attempt}"


def _input_changed(call: StepCall) -> Interrupted:
    return Interrupted(
        f"Step '{call.name}' ran before the database failed over and lost its record. Its input "
        "was different then, so it is not known whether this call would repeat its effect."
    )
