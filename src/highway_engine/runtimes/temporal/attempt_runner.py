"""One attempt at a step, in an activity that Temporal may run twice, even at the same time.

The log decides between them. A step's events take consecutive keys, and each key can be written
once. So a second try of the activity finds what the first wrote, and the first can add nothing once
the second has written. An attempt outlives its activity, since Temporal times out every activity
after an outage of its own. The second try waits for as long as the first one's worker is alive.

A step costs one commit, as it does natively. Its start is written with the workflow's batch, and a
small result goes back to the workflow unwritten, to be part of the next batch. The worker keeps
that result until it is in the log, and writes it itself if the workflow is slow to.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from temporalio import activity
from temporalio.exceptions import ApplicationError

from highway_engine.core.errors import EngineError
from highway_engine.core.events import (
    FINAL_TYPES,
    InterruptRequested,
    LogEvent,
    StepCheckpointed,
    StepCompleted,
    StepStarted,
)
from highway_engine.core.runs import RunInfo
from highway_engine.core.step_limits import StepLimits
from highway_engine.core.step_state import ATTEMPT_END_TYPES
from highway_engine.core.steps import EngineContext, attempt_over
from highway_engine.core.values import decode
from highway_engine.runtimes.shared.at_most_once import make_attempt, recover_attempt
from highway_engine.runtimes.shared.crash_isolation import CrashIsolation
from highway_engine.runtimes.shared.failures import fail_attempt
from highway_engine.runtimes.shared.step_attempt import StepAttempt, stop_attempt
from highway_engine.runtimes.temporal import calls
from highway_engine.runtimes.temporal.codec import INLINE_BYTES
from highway_engine.runtimes.temporal.permits import WorkerPermits
from highway_engine.runtimes.temporal.recorder import Recorder, superseded
from highway_engine.runtimes.temporal.scheduler import may_be_local
from highway_engine.runtimes.temporal.wire import (
    AttemptRequest,
    Invocation,
    LogSlice,
    StepProgress,
    WriteRequest,
)
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.reader import Position
from highway_engine.store.scheduling.claims import MAX_CRASHES, SUSPECT_CRASHES
from highway_engine.store.store import Store

POLL_SECONDS = 0.2
LOCAL_SECONDS = 1
"""How long a local activity waits for its attempt."""
KEEP_SECONDS = 2
"""How long a worker leaves it to the workflow to log a result."""
RECHECK_SECONDS = 0.1
"""An attempt that takes longer checks that no failover has lost its start."""

_ENDS_ATTEMPT = ATTEMPT_END_TYPES | {StepStarted.type, InterruptRequested.type}


class AttemptRunner:
    """Makes one worker's attempts."""

    def __init__(self, store: Store, engine: EngineContext, worker: str) -> None:
        self.store = store
        self.engine = engine
        self.worker = worker
        self.worker_id: int | None = None
        self.recorder = Recorder(store, worker)
        self.permits = WorkerPermits(store.permits)
        self.isolation = CrashIsolation()
        self._tasks: set[asyncio.Task[LogSlice | None]] = set()

    async def attempt(
        self, attempt: AttemptRequest, batches: WriteRequest | None
    ) -> LogSlice | None:
        """Write the batches, make the attempt, and return the step's latest event.

        The step's first event precedes that, if replay has an input to check. The latest is not an
        outcome if the step may not start now, or if it is too slow for a local activity.
        """
        early: asyncio.Future[LogSlice | None] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._attempt(attempt, batches, early))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        try:
            await asyncio.wait([early, task], return_when=asyncio.FIRST_COMPLETED)
            return (early if early.done() else task).result()
        finally:
            early.cancel()

    async def look_up(self, attempt: AttemptRequest) -> LogSlice | None:
        """As `attempt`, from what the log has already."""
        return await self._answer(attempt, await _last_event(self.store, attempt.run, attempt.step))

    async def finish(self, seconds: float) -> None:
        """Wait for the attempts that have outlived their activities."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    def cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _attempt(
        self,
        attempt: AttemptRequest,
        batches: WriteRequest | None,
        early: asyncio.Future[LogSlice | None],
    ) -> LogSlice | None:
        if attempt.invocation is None:  # dropped from the payload store, so the attempt has ended
            await retry_unavailable(self.recorder.record, batches)
            return await self.look_up(attempt)
        try:
            activity_try = _ActivityTry(self, attempt, attempt.invocation, early)
        except ApplicationError:
            await retry_unavailable(self.recorder.record, batches)
            raise
        last = await activity_try.run(batches)
        if last and last.type != StepStarted.type and attempt.payload_digest:
            await retry_unavailable(
                self.store.payloads.drop, attempt.run.id, attempt.payload_digest
            )
        return None if early.done() else await self._answer(attempt, last)

    async def _answer(self, attempt: AttemptRequest, last: LogEvent | None) -> LogSlice | None:
        run, step = attempt.run, attempt.step
        if last and step.fingerprint:
            first = await retry_unavailable(self.store.events.with_key, run.id, step.first_key)
            if first and first.seq != last.seq:
                return LogSlice.of(run, [first, last])
        return LogSlice.of(run, [last]) if last else None

    def _forget(self, task: asyncio.Task[LogSlice | None]) -> None:
        self._tasks.remove(task)
        if not task.cancelled():
            task.exception()  # its activity may be gone


class _ActivityTry:
    """One try of a step's activity. It may answer that `early`, and go on."""

    def __init__(
        self,
        runner: AttemptRunner,
        attempt: AttemptRequest,
        invocation: Invocation,
        early: asyncio.Future[LogSlice | None],
    ) -> None:
        self._store = runner.store
        self._runner = runner
        self._attempt = attempt
        self._run = attempt.run
        self._step = attempt.step
        self._invocation = invocation
        self._early = early
        self._call = self._step.call(calls.function_of(invocation), decode(bytes(invocation.shown)))
        self._call.limits = attempt.limits
        self._may_hold_permit = False
        self._is_first_try = activity.info().attempt == 1 and not attempt.follows_local
        self._emitted = count()
        self._has_returned = False

    async def run(self, batches: WriteRequest | None) -> LogEvent | None:
        """The step's latest event, or None if it has none or the workflow has logged it."""
        recorder, proposed = self._runner.recorder, None
        if self._attempt.is_local and not may_be_local(self._call):
            await retry_unavailable(recorder.record, batches)
            return await _last_event(self._store, self._run, self._step)
        if self._is_first_try and not (self._step.under_way or self._call.limits):
            proposed = await self._next_event()
            if await retry_unavailable(
                recorder.record_with_start, batches, self._attempt, proposed
            ):
                self._step = self._step.after(proposed) or self._step
                return await self._run_and_log(proposed)
        await retry_unavailable(recorder.record, batches)
        if not self._is_first_try:
            await self._wait_if_suspect()
        try:
            return await self._run_from_log(proposed)
        finally:
            self._release_permit()

    async def _run_from_log(self, proposed: LogEvent | None) -> LogEvent | None:
        """`proposed` may be in the log already, if the database's reply was lost."""
        last, crashes = None, 0
        while crashes < MAX_CRASHES:
            proposed = proposed or await self._next_event()
            found = await self._put(proposed, read=self._attempt.read)
            if found is None or found.type != StepStarted.type:
                return found or last
            last, self._step = found, self._step.after(found) or self._step
            if found is proposed:
                if await self._must_stop():
                    return await self._log(found, self._call.cancelled(outcome_unknown=False))
                return await self._run_and_log(found)
            if self._attempt.is_local:  # its workflow task is being run again
                break
            if self._is_first_try:
                raise superseded()
            await self._wait_for_attempt(found)
            crashes = 0 if await self._has_checkpoint_after(found) else crashes + 1
            proposed = None
        return await _last_event(self._store, self._run, self._step) or last

    async def _wait_if_suspect(self) -> None:
        """A step is a suspect if enough workers have died under it."""
        last, task = await _last_event(self._store, self._run, self._step), asyncio.current_task()
        if task and last and last.type == StepStarted.type:
            crashes = last.read(StepStarted).attempt - self._step.attempts
            if SUSPECT_CRASHES <= crashes < MAX_CRASHES:
                await self._runner.isolation.wait_to_start(last.at, task.done)

    async def _next_event(self) -> LogEvent:
        step, call, runner = self._step, self._call, self._runner
        if step.under_way and not step.repeatable:
            try:
                return await recover_attempt(self._store, call, self._run.id, step.attempts)
            except EngineError as error:
                return self._failed(error)
        if call.limits:
            await self._wait_for_permit(call.limits)
        if (step.under_way or call.limits) and await self._must_stop():
            return call.cancelled(outcome_unknown=step.under_way)
        return call.started(step.attempts + 1, runner.worker, worker_id=runner.worker_id)

    async def _wait_for_permit(self, limits: StepLimits) -> None:
        """It returns without one only if the log would refuse a start, or the step must stop."""
        run_id, step = self._run.id, self._step
        if not await retry_unavailable(self._store.events.with_key, run_id, step.next_key):
            self._may_hold_permit = True
            await self._runner.permits.acquire(run_id, step.id, limits, self._wait_in_queue)

    async def _wait_in_queue(self) -> None:
        """Log the wait, and return if the step is stopped or another try starts it."""
        put, key = self._store.temporal_log.put, f"{self._step.next_key}.queued"
        if queued := await retry_unavailable(put, self._run, key, self._call.queued()):
            with self._endings(queued) as endings:
                if not await self._must_stop():
                    await endings.get()

    def _release_permit(self) -> None:
        if self._may_hold_permit:
            self._may_hold_permit = False
            self._store.permits.release(self._run.id, self._step.id)

    async def _wait_for_attempt(self, started: LogEvent) -> None:
        attempt = self._run.id, self._step.next_key, started.read(StepStarted).worker_id or None
        with self._endings(started) as endings:
            while await retry_unavailable(self._store.temporal_log.is_under_way, *attempt):
                await _next_within(endings, POLL_SECONDS)

    async def _has_checkpoint_after(self, started: LogEvent) -> bool:
        """A step that gets further each time is not what kills its workers."""
        about = self._run.id, self._step.id, StepCheckpointed.type
        checkpoint = await retry_unavailable(self._store.events.latest, *about)
        return checkpoint is not None and checkpoint.seq > started.seq

    async def _must_stop(self) -> bool:
        events = await retry_unavailable(self._store.events.with_name, self._run.id, self._step.id)
        return any(event.type == InterruptRequested.type for event in events)

    async def _run_and_log(self, started: LogEvent) -> LogEvent | None:
        began = time.monotonic()
        with self._endings(started) as endings:
            self._store.permits.note_start(self._run.id, self._call)
            outcome = await self._run_attempt(started, endings)
            self._release_permit()
            if await self._may_leave(started, outcome, time.monotonic() - began):
                outcome.at = self._store.clock.now()
                if self._answer_early(started, outcome):
                    ending = await _next_within(endings, KEEP_SECONDS)
                    if ending and ending.type == outcome.type:
                        return None
        return await self._log(started, outcome)

    async def _may_leave(self, started: LogEvent, outcome: LogEvent, seconds: float) -> bool:
        """Whether to leave the outcome for the workflow to log.

        Only a first try may: if Temporal accepts its answer, no other try has ever begun.
        """
        if not (
            self._attempt.takes_outcome
            and self._is_first_try
            and self._step.attempts == 1
            and outcome.type == StepCompleted.type
            and len(outcome.data) + len(started.data) < INLINE_BYTES * 3 // 4
        ):
            return False
        return seconds < RECHECK_SECONDS or not await self._has_lost(started)

    def _answer_early(self, *events: LogEvent) -> bool:
        """False if the activity has ended."""
        if self._early.done():
            return False
        answer = LogSlice.of(self._run, list(events))
        answer.payload_digest = self._attempt.payload_digest
        self._early.set_result(answer)
        return True

    async def _log(self, started: LogEvent, outcome: LogEvent) -> LogEvent | None:
        found = await self._put(outcome, after=started)
        if found is None and await self._has_lost(started):
            raise superseded()  # the activity's next try writes the lost events again
        if found and found.type == StepStarted.type:
            raise superseded()
        return found

    async def _has_lost(self, event: LogEvent) -> bool:
        position = Position.of(self._run.id, event)
        return await retry_unavailable(self._store.events.has_lost, position)

    async def _put(
        self, event: LogEvent, after: LogEvent | None = None, read: int | None = None
    ) -> LogEvent | None:
        put, key = self._store.temporal_log.put, self._step.next_key
        return await retry_unavailable(put, self._run, key, event, after, read)

    @contextmanager
    def _endings(self, started: LogEvent) -> Iterator[asyncio.Queue[LogEvent | None]]:
        """The events that end an attempt. Temporal would report a cancel only at a heartbeat."""
        endings: asyncio.Queue[LogEvent | None] = asyncio.Queue()

        def watch(events: list[LogEvent]) -> None:
            for event in events:
                is_ours = event.type in _ENDS_ATTEMPT and event.name == self._step.id
                if is_ours or event.type in FINAL_TYPES:
                    endings.put_nowait(event)

        # The attempt continues even if a failover rewinds the log.
        follower = self._store.feed.follow(Position.of(self._run.id, started), watch, lambda: None)
        try:
            yield endings
        finally:
            self._store.feed.unfollow(follower)

    async def _run_attempt(
        self, started: LogEvent, endings: asyncio.Queue[LogEvent | None]
    ) -> LogEvent:
        run, step = self._run, self._step
        services = self._store.services_for(run, Fence(run.id, end_key=step.next_key))
        running = StepAttempt(
            run, step.id, step.attempts, services, self._emit, self._runner.engine
        )
        task = asyncio.create_task(self._call_function(running, started))
        task.add_done_callback(lambda _: endings.put_nowait(None))
        try:
            event = await _next_within(endings, LOCAL_SECONDS if self._attempt.is_local else None)
            if not (event or task.done()):
                self._answer_early(started)
                event = await endings.get()
            if event and event.type == InterruptRequested.type:
                return await stop_attempt(self._call, running, task)
        finally:
            self._has_returned = True
            task.cancel()
        if event:
            raise superseded()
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
        if self._has_returned or not await retry_unavailable(
            self._store.temporal_log.put_before, self._run, end, key, event
        ):
            raise attempt_over()


async def _next_within(
    endings: asyncio.Queue[LogEvent | None], seconds: float | None
) -> LogEvent | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            return await endings.get()
    return None


async def _last_event(store: Store, run: RunInfo, step: StepProgress) -> LogEvent | None:
    found = await retry_unavailable(store.events.with_key, run.id, step.next_key)
    if found and found.type == StepStarted.type:
        return await _last_event(store, run, step.after(found) or step) or found
    return found
