"""One attempt at a step, in an activity that Temporal may run twice, even at the same time.

The log is the judge. A step's entries take consecutive keys, and each key has one taker, so a
second run finds out what the first did, and the first can add nothing once the second has begun.
"""

import asyncio
import logging
from contextlib import nullcontext
from datetime import datetime, timedelta
from itertools import count

from msgspec.structs import replace
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from highway_engine.core import clock
from highway_engine.core.errors import EngineError
from highway_engine.core.events import FINAL_TYPES, Entry, EventType
from highway_engine.core.runs import RunInfo
from highway_engine.core.steps import RunningStep, attempt_over, attempt_step
from highway_engine.runtimes.temporal import calls
from highway_engine.runtimes.temporal.probation import Probation
from highway_engine.runtimes.temporal.wire import Attempt, Invocation, Step
from highway_engine.store.database import patiently
from highway_engine.store.ownership import MAX_CRASHES, SUSPECT_CRASHES
from highway_engine.store.sources import Source
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

_ENDS_ATTEMPT = (EventType.STEP_STARTED, EventType.STEP_FAILED, EventType.STEP_CANCELLED)


async def make_attempt(
    store: Store, worker: str, probation: Probation, attempt: Attempt
) -> Entry | None:
    """The step's last entry so far. It is no outcome if the step may not start now."""
    run, step = attempt.run, attempt.step
    if attempt.invocation is None:  # its parcel is gone, so the log says how it ended
        return await _last_entry(store, run, step)
    stepping = _Stepping(store, worker, run, step, attempt.invocation)
    since = await _suspected_since(store, run, step)
    async with probation.turn(since) if since else nullcontext():
        last = await stepping.run()
    if attempt.parcel and last and last.type != EventType.STEP_STARTED:
        await patiently(store.parcels.drop, run.id, attempt.parcel)
    return last


class _Stepping:
    def __init__(
        self, store: Store, worker: str, run: RunInfo, step: Step, invocation: Invocation
    ) -> None:
        self._store = store
        self._worker = worker
        self._run = run
        self._step = step
        self._invocation = invocation
        self._call = step.call(calls.function_of(invocation), invocation.shown)
        self._emitted = count()

    async def run(self) -> Entry | None:
        last = None
        for _ in range(MAX_CRASHES):
            if self._step.under_way and not self._step.repeatable:
                intent = self._failed(self._call.cut_off())
            else:
                intent = self._call.started(self._step.attempts + 1, self._worker)
            found = await _put(self._store, self._run, self._step, intent)
            if found is None or found.type != EventType.STEP_STARTED:
                return found or last
            last, self._step = found, self._step.after(found) or self._step
            if found is intent:
                return await self._see_through(found)
            if activity.info().attempt == 1:
                raise _overtaken()
        return await _last_entry(self._store, self._run, self._step) or last

    async def _see_through(self, started: Entry) -> Entry | None:
        task = asyncio.create_task(self._make())

        # Temporal tells of a cancellation only at a heartbeat. The log is quicker.
        def watch(entries: list[Entry]) -> None:
            for entry in entries:
                is_ours = entry.type in _ENDS_ATTEMPT and entry.name == self._step.id
                if is_ours or entry.type in FINAL_TYPES:
                    task.cancel()

        follower = self._store.feed.follow(self._run.id, started.seq, watch)
        try:
            await asyncio.wait([task])
        finally:
            self._store.feed.unfollow(follower)
            task.cancel()
        if task.cancelled():
            raise _overtaken()
        found = await _put(self._store, self._run, self._step, task.result())
        if found and found.type == EventType.STEP_STARTED:
            raise _overtaken()
        return found

    async def _make(self) -> Entry:
        run, step, call = self._run, self._step, self._call
        try:
            call = replace(call, args=calls.args_of(self._invocation, call.function))
            services = self._store.services_for(run, Source(run.id, end_key=step.next_key))
            running = RunningStep(run, step.id, step.attempts, services, self._emit)
            return call.completed(await attempt_step(call, running))
        except BaseException as error:  # even SystemExit fails only the step
            if not isinstance(error, EngineError | asyncio.CancelledError):
                logger.info("Step %s of run %s failed", step.id, run.id, exc_info=error)
            return self._failed(error)

    def _failed(self, error: BaseException) -> Entry:
        pause = self._call.pause_after(self._step.failures + 1, error)
        retry_at = None if pause is None else clock.now() + timedelta(seconds=pause)
        return self._call.failed(self._step.attempts, error, retry_at)

    async def _emit(self, entry: Entry) -> None:
        end = self._step.next_key
        key = f"{end}.{next(self._emitted)}"
        if not await patiently(self._store.remote_log.put_before, self._run, end, key, entry):
            raise attempt_over()


async def cancel_step(store: Store, run: RunInfo, step: Step | None) -> None:
    """Take the step's next key, however far it has come, unless it has an outcome."""
    while step:
        found = await _put(store, run, step, step.call().cancelled(under_way=step.under_way))
        step = step.after(found) if found else None


async def _suspected_since(store: Store, run: RunInfo, step: Step) -> datetime | None:
    """When the step last started, if it has been cut off often and has a chance left."""
    last = await _last_entry(store, run, step) if activity.info().attempt > 1 else None
    if last is None or last.type != EventType.STEP_STARTED:
        return None
    crashes = last.payload["attempt"] - step.attempts
    return last.at if SUSPECT_CRASHES <= crashes < MAX_CRASHES else None


async def _last_entry(store: Store, run: RunInfo, step: Step) -> Entry | None:
    found = await patiently(store.events.with_key, run.id, step.next_key)
    if found and found.type == EventType.STEP_STARTED:
        return await _last_entry(store, run, step.after(found) or step) or found
    return found


async def _put(store: Store, run: RunInfo, step: Step, entry: Entry) -> Entry | None:
    return await patiently(store.remote_log.put, run, step.next_key, entry)


def _overtaken() -> ApplicationError:
    """If Temporal still counts on this run of the activity, it tries again and reads the log."""
    return ApplicationError(
        "The step has gone on without this attempt.", category=ApplicationErrorCategory.BENIGN
    )
