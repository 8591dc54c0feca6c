"""Writes the batches of a workflow's journal to its run's log. Each write is safe to repeat."""

from collections import Counter
from contextlib import suppress

from msgspec.structs import replace
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from highway_engine.core.errors import NotFound
from highway_engine.core.events import LogEvent, WaitCompleted
from highway_engine.core.runs import RunInfo, Status
from highway_engine.runtimes.shared.failures import abandon_step
from highway_engine.runtimes.temporal.wire import (
    AttemptRequest,
    EventBatch,
    EventRef,
    StepProgress,
    WriteRequest,
)
from highway_engine.store.log.reader import Position
from highway_engine.store.recovery.failover import history_ahead_of_log
from highway_engine.store.store import Store
from highway_engine.store.temporal.writer import TemporalAppend


class Recorder:
    def __init__(self, store: Store, worker: str) -> None:
        self._store = store
        self._log = store.temporal_log
        self._worker = worker

    async def record(self, request: WriteRequest | None) -> EventRef | None:
        """Write the batches, and return the last event that was new to the log."""
        if request is None:  # the payload store has dropped them, so they are written already
            return None
        if request.batches and (write := _in_one_append(request)) and await self._log.add(write):
            return _last_of(write)
        await self._fence(request)
        await self._check_log(request.run, request.seen)
        last = None
        for batch in request.batches:
            last = await self._record_batch(request, batch) or last
        await self._fence(request)  # which may be why a batch was refused
        return last

    async def record_with_start(
        self, request: WriteRequest | None, attempt: AttemptRequest, started: LogEvent
    ) -> bool:
        """Write the batches and a step's start in one commit, or nothing if anything is unusual."""
        if not (write := request and _in_one_append(request)):
            return False
        write.append(started, attempt.step.next_key)
        write.unless_status = [Status.PARKED, Status.PAUSED]
        write.unless_interrupted, write.read = attempt.step.id, attempt.read
        return await self._log.add(write)

    async def _record_batch(self, request: WriteRequest, batch: EventBatch) -> EventRef | None:
        run = request.run
        for step in batch.cancelled:
            await self._cancel_step(run, step)
        write = _append_for(request, batch)
        if await self._log.write_batch(write, self._worker):
            return _last_of(write)
        if not await self._log.has_batch(run.id, batch.number):
            if not batch.outcomes:  # the run has ended
                return None
            await self._put_outcomes(request, batch)  # a worker has written one of them itself
            write = _append_for(request, batch, with_outcomes=False)
            return _last_of(write) if await self._log.write_batch(write, self._worker) else None
        if batch.number == request.number:
            await self._put_outcomes(request, batch)
            return await self._add_missing(request, batch)
        return None

    async def _put_outcomes(self, request: WriteRequest, batch: EventBatch) -> None:
        run = request.run
        for outcome in batch.outcomes:
            event = outcome.wire_event.event
            if await self._log.put(run, outcome.key, event) is not event and request.is_local:
                raise superseded()
            if outcome.payload_digest:
                await self._store.payloads.drop(run.id, outcome.payload_digest)

    async def _add_missing(self, request: WriteRequest, batch: EventBatch) -> EventRef | None:
        """Write those of a batch's events that the log lacks, although it has the batch's number.

        That happens if a workflow task is lost after a local write, and new code runs it again.
        """
        run, after = request.run, max((seen.seq for seen in request.seen), default=0)
        times = {each.at for each in batch.wire_events}
        logged = Counter(await self._log.events_at(run.id, after, times))
        write = _empty_append(request)
        write.status = batch.state.status
        for each in batch.wire_events:
            logged[identity := (each.type, each.name, each.at)] -= 1
            if logged[identity] < 0:
                write.append(each.event, None if write.events else f"batch:{batch.number}")
        if any(event.type == WaitCompleted.type for event in write.events):
            write.queued = -batch.freed
        if write.events and await self._log.write_batch(write, self._worker):
            return _last_of(write)
        return None

    async def _cancel_step(self, run: RunInfo, step: StepProgress | None) -> None:
        """Write `step_cancelled` after the step's latest event, unless it has an outcome."""
        while step:
            cancelled = abandon_step(step.call(), step.under_way)
            found = await self._log.put(run, step.next_key, cancelled)
            step = step.after(found) if found else None

    async def _fence(self, request: WriteRequest) -> None:
        if request.is_local and not await self._log.fence(request.run.id, request.task):
            raise superseded()

    async def _check_log(self, run: RunInfo, seen: list[EventRef]) -> None:
        """Park a run whose history is ahead of its log, and fail each of its activities."""
        if await self._store.events.has_lost(*[Position(run.id, s.seq, s.at) for s in seen]):
            with suppress(NotFound):
                if not (await self._store.runs.get(run.tenant_id, run.id)).has_ended:
                    await self._store.parking.park(run.id, error := history_ahead_of_log())
                    raise ApplicationError(str(error), category=ApplicationErrorCategory.BENIGN)


def superseded() -> ApplicationError:
    """If this try of the activity is still the current one, Temporal retries it."""
    return ApplicationError(
        "Another attempt at this step has superseded this one.",
        category=ApplicationErrorCategory.BENIGN,
    )


def _in_one_append(request: WriteRequest) -> TemporalAppend | None:
    """The usual request, which has no batch but its own, with its checks as conditions."""
    match request.batches:
        case []:
            write = _empty_append(request)
        case [batch] if batch.number == request.number and not batch.cancelled:
            write = _append_for(request, batch)
        case _:
            return None
    write.unless_status = [Status.PARKED]
    write.seen_seqs = [seen.seq for seen in request.seen]
    write.seen_times = [seen.at for seen in request.seen]
    return write


def _empty_append(request: WriteRequest) -> TemporalAppend:
    run = request.run
    return TemporalAppend(run.id, run.tenant_id, task=request.task, is_local=request.is_local)


def _append_for(
    request: WriteRequest, batch: EventBatch, *, with_outcomes: bool = True
) -> TemporalAppend:
    write = replace(
        _empty_append(request),
        status=batch.state.status,
        current_step=batch.state.current_step,
        queued=-batch.freed,
        batch=batch.number,
        delivered=batch.read,
        may_start_children=bool(batch.cancelled),
    )
    for outcome in batch.outcomes if with_outcomes else ():
        write.append(outcome.wire_event.event, outcome.key)
        if outcome.payload_digest:
            write.used_payloads.append(outcome.payload_digest)
    for each in batch.wire_events:
        write.append(each.event)
    return write


def _last_of(write: TemporalAppend) -> EventRef | None:
    return EventRef(write.events[-1].seq, write.events[-1].at) if write.events else None
