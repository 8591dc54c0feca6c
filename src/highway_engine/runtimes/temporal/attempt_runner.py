"""One attempt at a step, in an activity that Temporal may run twice, even at the same time.

The log decides between them. A step's events take consecutive keys, and each key can be written
once. So a second try of the activity finds what the first wrote, and the first can add nothing once
the second has written. An attempt outlives its activity, since Temporal times out every activity
after an outage of its own. The second try waits for as long as the first one's worker is alive.
"""

import asyncio
from datetime import datetime
from itertools import count

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from highway_engine.core.errors import EngineError
from highway_engine.core.events import (
    FINAL_TYPES,
    AttemptFailed,
    InterruptRequested,
    LogEvent,
    StepCancelled,
    StepCheckpointed,
    StepStarted,
)
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import EngineContext, attempt_over
from highway_engine.core.values import decode
from highway_engine.runtimes.shared.at_most_once import make_attempt, recover_attempt
from highway_engine.runtimes.shared.crash_isolation import CrashIsolation
from highway_engine.runtimes.shared.failures import abandon_step, fail_attempt
from highway_engine.runtimes.shared.step_attempt import StepAttempt, stop_attempt
from highway_engine.runtimes.temporal import calls
from highway_engine.runtimes.temporal.wire import AttemptRequest, Invocation, StepProgress
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.reader import Position
from highway_engine.store.scheduling.claims import MAX_CRASHES, SUSPECT_CRASHES
from highway_engine.store.store import Store

POLL_SECONDS = 0.2

_ENDS_ATTEMPT = (
    StepStarted.type,
    AttemptFailed.type,
    StepCancelled.type,
    InterruptRequested.type,
)


class AttemptRunner:
    """Makes one worker's attempts."""

    def __init__(self, store: Store, engine: EngineContext, worker: str) -> None:
        self.store = store
        self.engine = engine
        self.worker = worker
        self.worker_id: int | None = None
        self._isolation = CrashIsolation()
        self._tasks: set[asyncio.Task[LogEvent | None]] = set()

    async def attempt(self, attempt: AttemptRequest) -> list[LogEvent]:
        """Return the step's latest event, preceded by its first if replay has an input to check.

        If the step may not start now, as when its run is paused, the latest is not an outcome.
        """
        task = asyncio.create_task(self._attempt(attempt))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        last, step = await asyncio.shield(task), attempt.step
        if last and step.fingerprint:
            first = await retry_unavailable(
                self.store.events.with_key, attempt.run.id, step.first_key
            )
            if first and first.seq != last.seq:
                return [first, last]
        return [last] if last else []

    def cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _attempt(self, attempt: AttemptRequest) -> LogEvent | None:
        store, run, step = self.store, attempt.run, attempt.step
        if attempt.invocation is None:  # dropped from the payload store, so the attempt has ended
            return await _last_event(store, run, step)
        activity_try = _ActivityTry(self, run, step, attempt.invocation)
        if (since := await _suspected_since(store, run, step)) and (task := asyncio.current_task()):
            await self._isolation.wait_to_start(since, task.done)
        last = await activity_try.run()
        if attempt.payload_digest and last and last.type != StepStarted.type:
            await retry_unavailable(store.payloads.drop, run.id, attempt.payload_digest)
        return last

    def _forget(self, task: asyncio.Task[LogEvent | None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            task.exception()  # its activity may be gone


class _ActivityTry:
    """One try of a step's activity."""

    def __init__(
        self, runner: AttemptRunner, run: RunInfo, step: StepProgress, invocation: Invocation
    ) -> None:
        self._store = runner.store
        self._runner = runner
        self._run = run
        self._step = step
        self._invocation = invocation
        self._call = step.call(calls.function_of(invocation), decode(bytes(invocation.shown)))
        self._emitted = count()

    async def run(self) -> LogEvent | None:
        last, crashes = None, 0
        while crashes < MAX_CRASHES:
            proposed = await self._next_event()
            found = await _put(self._store, self._run, self._step, proposed)
            if found is None or found.type != StepStarted.type:
                return found or last
            last, self._step = found, self._step.after(found) or self._step
            if found is proposed:
                return await self._run_and_log(found)
            if activity.info().attempt == 1:
                raise _superseded()
            await self._wait_for_attempt(found)
            crashes = 0 if await self._has_checkpoint_after(found) else crashes + 1
        return await _last_event(self._store, self._run, self._step) or last

    async def _next_event(self) -> LogEvent:
        step, call, runner = self._step, self._call, self._runner
        if step.under_way and not step.repeatable:
            try:
                return await recover_attempt(self._store, call, self._run.id, step.attempts)
            except EngineError as error:
                return self._failed(error)
        if step.under_way and await self._must_stop():
            return call.cancelled(outcome_unknown=True)
        return call.started(step.attempts + 1, runner.worker, worker_id=runner.worker_id)

    async def _wait_for_attempt(self, started: LogEvent) -> None:
        attempt = self._run.id, self._step.next_key, started.read(StepStarted).worker_id or None
        while await retry_unavailable(self._store.temporal_log.is_under_way, *attempt):
            await asyncio.sleep(POLL_SECONDS)

    async def _has_checkpoint_after(self, started: LogEvent) -> bool:
        """A step that gets further each time is not what kills its workers."""
        about = self._run.id, self._step.id, StepCheckpointed.type
        checkpoint = await retry_unavailable(self._store.events.latest, *about)
        return checkpoint is not None and checkpoint.seq > started.seq

    async def _must_stop(self) -> bool:
        events = await retry_unavailable(self._store.events.with_name, self._run.id, self._step.id)
        return any(event.type == InterruptRequested.type for event in events)

    async def _run_and_log(self, started: LogEvent) -> LogEvent | None:
        if await self._must_stop():
            outcome = self._call.cancelled(outcome_unknown=False)
        else:
            outcome = await self._run_attempt(started)
        found = await _put(self._store, self._run, self._step, outcome, after=started)
        start = Position.of(self._run.id, started)
        if found is None and await retry_unavailable(self._store.events.has_lost, start):
            raise _superseded()  # the activity's next try writes the lost events again
        if found and found.type == StepStarted.type:
            raise _superseded()
        return found

    async def _run_attempt(self, started: LogEvent) -> LogEvent:
        run, step = self._run, self._step
        services = self._store.services_for(run, Fence(run.id, end_key=step.next_key))
        running = StepAttempt(
            run, step.id, step.attempts, services, self._emit, self._runner.engine
        )
        task = asyncio.create_task(self._call_function(running, started))
        endings: asyncio.Queue[LogEvent | None] = asyncio.Queue()
        task.add_done_callback(lambda _: endings.put_nowait(None))

        # Temporal reports a cancellation only at a heartbeat. The log is quicker.
        def watch(events: list[LogEvent]) -> None:
            for event in events:
                is_ours = event.type in _ENDS_ATTEMPT and event.name == step.id
                if is_ours or event.type in FINAL_TYPES:
                    endings.put_nowait(event)

        # The attempt continues even if a failover rewinds the log.
        follower = self._store.feed.follow(Position.of(run.id, started), watch, lambda: None)
        try:
            event = await endings.get()
            if event and event.type == InterruptRequested.type:
                return await stop_attempt(self._call, running, task)
        finally:
            self._store.feed.unfollow(follower)
            task.cancel()
        if event:
            raise _superseded()
        result = task.result()
        return result if isinstance(result, LogEvent) else self._failed(result)

    async def _call_function(
        self, running: StepAttempt, started: LogEvent
    ) -> LogEvent | BaseException:
        try:
            call = calls.unpack(self._invocation, self._call)
            return await make_attempt(self._store, call, running, started)
        except BaseException as error:  # even SystemExit fails only the step
            return error

    def _failed(self, error: BaseException) -> LogEvent:
        step, clock = self._step, self._store.clock
        return fail_attempt(
            self._call, self._run.id, step.attempts, step.failures + 1, error, clock
        )

    async def _emit(self, event: LogEvent) -> None:
        end = self._step.next_key
        key = f"{end}.{next(self._emitted)}"
        if not await retry_unavailable(
            self._store.temporal_log.put_before, self._run, end, key, event
        ):
            raise attempt_over()


async def cancel_step(store: Store, run: RunInfo, step: StepProgress | None) -> None:
    """Write `step_cancelled` after the step's latest event, unless it already has an outcome."""
    while step:
        found = await _put(store, run, step, abandon_step(step.call(), step.under_way))
        step = step.after(found) if found else None


async def _suspected_since(store: Store, run: RunInfo, step: StepProgress) -> datetime | None:
    """When the step last started, if enough workers have died under it to make it a suspect."""
    last = await _last_event(store, run, step) if activity.info().attempt > 1 else None
    if last is None or last.type != StepStarted.type:
        return None
    crashes = last.read(StepStarted).attempt - step.attempts
    return last.at if SUSPECT_CRASHES <= crashes < MAX_CRASHES else None


async def _last_event(store: Store, run: RunInfo, step: StepProgress) -> LogEvent | None:
    found = await retry_unavailable(store.events.with_key, run.id, step.next_key)
    if found and found.type == StepStarted.type:
        return await _last_event(store, run, step.after(found) or step) or found
    return found


async def _put(
    store: Store, run: RunInfo, step: StepProgress, event: LogEvent, after: LogEvent | None = None
) -> LogEvent | None:
    return await retry_unavailable(store.temporal_log.put, run, step.next_key, event, after)


def _superseded() -> ApplicationError:
    """If this try of the activity is still the current one, Temporal retries it."""
    return ApplicationError(
        "Another attempt at this step has superseded this one.",
        category=ApplicationErrorCategory.BENIGN,
    )
