"""One attempt at a step, in an activity that Temporal may run twice, even at the same time.

The log is the judge. A step's events take consecutive keys, and each key has one taker, so a
second run finds out what the first did, and the first can add nothing once the second has begun.
An attempt outlives its activity, as Temporal gives up on every activity when the cluster itself
has been away. A second run waits for the first for as long as the database knows its worker alive.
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
    StepStarted,
)
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import EngineContext, attempt_over
from highway_engine.runtimes.shared.at_most_once import make_attempt, recover_attempt
from highway_engine.runtimes.shared.crash_isolation import CrashIsolation
from highway_engine.runtimes.shared.failures import abandon_step, fail_attempt
from highway_engine.runtimes.shared.step_attempt import StepAttempt
from highway_engine.runtimes.shared.stopping import stop_attempt
from highway_engine.runtimes.temporal import calls
from highway_engine.runtimes.temporal.wire import Attempt, Invocation, Step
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


class Stepper:
    """Makes one worker's attempts."""

    def __init__(self, store: Store, engine: EngineContext, worker: str) -> None:
        self.store = store
        self.engine = engine
        self.worker = worker
        self.worker_id: int | None = None
        self._isolation = CrashIsolation()
        self._tasks: set[asyncio.Task[LogEvent | None]] = set()

    async def attempt(self, attempt: Attempt) -> list[LogEvent]:
        """The step's last event so far, after its first if replay has an input to check.

        The last is no outcome if the step may not start now.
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

    async def _attempt(self, attempt: Attempt) -> LogEvent | None:
        store, run, step = self.store, attempt.run, attempt.step
        if attempt.invocation is None:  # its parcel is gone, so the log says how it ended
            return await _last_event(store, run, step)
        stepping = _Stepping(self, run, step, attempt.invocation)
        if (since := await _suspected_since(store, run, step)) and (task := asyncio.current_task()):
            await self._isolation.wait_to_start(since, task.done)
        last = await stepping.run()
        if attempt.parcel and last and last.type != StepStarted.type:
            await retry_unavailable(store.payloads.drop, run.id, attempt.parcel)
        return last

    def _forget(self, task: asyncio.Task[LogEvent | None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            task.exception()  # its activity may be gone


class _Stepping:
    def __init__(self, stepper: Stepper, run: RunInfo, step: Step, invocation: Invocation) -> None:
        self._store = stepper.store
        self._stepper = stepper
        self._run = run
        self._step = step
        self._invocation = invocation
        self._call = step.call(calls.function_of(invocation), invocation.shown)
        self._emitted = count()

    async def run(self) -> LogEvent | None:
        last = None
        for _ in range(MAX_CRASHES):
            intent = await self._intent()
            found = await _put(self._store, self._run, self._step, intent)
            if found is None or found.type != StepStarted.type:
                return found or last
            last, self._step = found, self._step.after(found) or self._step
            if found is intent:
                return await self._see_through(found)
            if activity.info().attempt == 1:
                raise _overtaken()
            await self._outlast(found)
        return await _last_event(self._store, self._run, self._step) or last

    async def _intent(self) -> LogEvent:
        step, call, stepper = self._step, self._call, self._stepper
        if step.under_way and not step.repeatable:
            try:
                return await recover_attempt(self._store, call, self._run.id, step.attempts)
            except EngineError as error:
                return self._failed(error)
        if step.under_way and await self._must_stop():
            return call.cancelled(outcome_unknown=True)
        return call.started(step.attempts + 1, stepper.worker, worker_id=stepper.worker_id)

    async def _outlast(self, started: LogEvent) -> None:
        attempt = self._run.id, self._step.next_key, started.read(StepStarted).worker_id or None
        while await retry_unavailable(self._store.temporal_log.is_under_way, *attempt):
            await asyncio.sleep(POLL_SECONDS)

    async def _must_stop(self) -> bool:
        events = await retry_unavailable(self._store.events.with_name, self._run.id, self._step.id)
        return any(event.type == InterruptRequested.type for event in events)

    async def _see_through(self, started: LogEvent) -> LogEvent | None:
        if await self._must_stop():
            outcome = self._call.cancelled(outcome_unknown=False)
        else:
            outcome = await self._make(started)
        found = await _put(self._store, self._run, self._step, outcome, after=started)
        start = Position.of(self._run.id, started)
        if found is None and await retry_unavailable(self._store.events.has_lost, start):
            raise _overtaken()  # the activity's next run writes again all that this one did
        if found and found.type == StepStarted.type:
            raise _overtaken()
        return found

    async def _make(self, started: LogEvent) -> LogEvent:
        run, step = self._run, self._step
        services = self._store.services_for(run, Fence(run.id, end_key=step.next_key))
        running = StepAttempt(
            run, step.id, step.attempts, services, self._emit, self._stepper.engine
        )
        task = asyncio.create_task(self._call_function(running, started))
        news: asyncio.Queue[LogEvent | None] = asyncio.Queue()
        task.add_done_callback(lambda _: news.put_nowait(None))

        # Temporal tells of a cancellation only at a heartbeat. The log is quicker.
        def watch(events: list[LogEvent]) -> None:
            for event in events:
                is_ours = event.type in _ENDS_ATTEMPT and event.name == step.id
                if is_ours or event.type in FINAL_TYPES:
                    news.put_nowait(event)

        # If the log goes back, the step is seen through all the same.
        follower = self._store.feed.follow(Position.of(run.id, started), watch, lambda: None)
        try:
            event = await news.get()
            if event and event.type == InterruptRequested.type:
                return await stop_attempt(self._call, running, task)
        finally:
            self._store.feed.unfollow(follower)
            task.cancel()
        if event:
            raise _overtaken()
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


async def cancel_step(store: Store, run: RunInfo, step: Step | None) -> None:
    """Take the step's next key, however far it has come, unless it has an outcome."""
    while step:
        found = await _put(store, run, step, abandon_step(step.call(), step.under_way))
        step = step.after(found) if found else None


async def _suspected_since(store: Store, run: RunInfo, step: Step) -> datetime | None:
    """When the step last started, if it has been cut off often and has a chance left."""
    last = await _last_event(store, run, step) if activity.info().attempt > 1 else None
    if last is None or last.type != StepStarted.type:
        return None
    crashes = last.read(StepStarted).attempt - step.attempts
    return last.at if SUSPECT_CRASHES <= crashes < MAX_CRASHES else None


async def _last_event(store: Store, run: RunInfo, step: Step) -> LogEvent | None:
    found = await retry_unavailable(store.events.with_key, run.id, step.next_key)
    if found and found.type == StepStarted.type:
        return await _last_event(store, run, step.after(found) or step) or found
    return found


async def _put(
    store: Store, run: RunInfo, step: Step, event: LogEvent, after: LogEvent | None = None
) -> LogEvent | None:
    return await retry_unavailable(store.temporal_log.put, run, step.next_key, event, after)


def _overtaken() -> ApplicationError:
    """If Temporal still counts on this run of the activity, it tries again and reads the log."""
    return ApplicationError(
        "The step has gone on without this attempt.", category=ApplicationErrorCategory.BENIGN
    )
