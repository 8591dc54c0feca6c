"""Messages and commands for a run. Each is an event in its log, which its runtime acts on."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import asyncpg
from msgspec.structs import replace

from highway_engine.core import events
from highway_engine.core.errors import Conflict, Interrupted, LimitExceeded, LogRewound
from highway_engine.core.events import LogEvent
from highway_engine.core.limits import MAX_QUEUED_MESSAGES, QUEUED_MESSAGE_BYTES
from highway_engine.core.runs import Status
from highway_engine.core.steps import attempt_over
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.reader import LogReader
from highway_engine.store.log.writer import Append, LogWriter
from highway_engine.store.runs.approvals import Approvals
from highway_engine.store.runs.queries import CANCEL_KEY, Runs


def already_ended(run_id: str, status: str) -> Conflict:
    return Conflict(f"Run {run_id} has ended as {status}. Start a new run.")


def sent_key(idempotency_key: str) -> str:
    """The key in the log of the signal or update that was sent with this idempotency key."""
    return f"sent:{idempotency_key}"


class RunControl:
    def __init__(self, log: LogWriter, runs: Runs, reader: LogReader, approvals: Approvals) -> None:
        self._log = log
        self._runs = runs
        self._events = reader
        self._approvals = approvals
        self.piggyback: Callable[[Append], Awaitable[bool]] | None = None
        """A worker in this process, if there is one, may commit a message along with its effects.

        False says that it has not, and that the message is in no log.
        """

    async def send(self, tenant_id: str, run_id: str, event: LogEvent, key: str | None) -> LogEvent:
        """Queue a signal or an update. If the key was used before, return the earlier event."""
        stored = await self.add(tenant_id, run_id, event, key and sent_key(key))
        if stored is not event and (stored.type, stored.payload) != (event.type, event.payload):
            raise Conflict("This idempotency key was used for another message. Use a new key.")
        return stored

    async def was_sent(self, run_id: str, key: str | None) -> bool:
        return bool(key and await self._events.with_key(run_id, sent_key(key)))

    async def add(
        self,
        tenant_id: str,
        run_id: str,
        event: LogEvent,
        key: str | None,
        fence: Fence | None = None,
    ) -> LogEvent:
        """Append an event once per key, and return the one that the log holds."""
        append = Append(run_id, tenant_id, [event], key=key, queued=event.places, fence=fence)
        if event.type in events.SENT_TYPES and self.piggyback and await self.piggyback(append):
            return event
        if await self._accepted(append):
            return event
        run = await self._runs.get(tenant_id, run_id)
        if key and (earlier := await self._events.with_key(run_id, key)):
            return earlier
        if run.has_ended:
            raise already_ended(run_id, run.status)
        if fence:
            if not await self._runs.is_current(fence):
                raise attempt_over()
            return await self.add(tenant_id, run_id, event, key, fence)
        raise LimitExceeded(
            f"Run {run_id} is at the limit of messages that it has not taken: "
            f"{MAX_QUEUED_MESSAGES:,}, where each counts once more for every "
            f"{QUEUED_MESSAGE_BYTES >> 10} KB. Send again once it has caught up."
        )

    async def pause(self, tenant_id: str, run_id: str, by: str) -> None:
        append = Append(
            run_id, tenant_id, [LogEvent.new(events.WorkflowPaused(by))], status=Status.PAUSED
        )
        await self._command(replace(append, only_if="pending running sleeping parked"))

    async def resume(self, tenant_id: str, run_id: str, by: str) -> None:
        resumed = LogEvent.new(events.WorkflowResumed(by))
        append = Append(run_id, tenant_id, [resumed], status=Status.RUNNING, resets_crashes=True)
        await self._command(replace(append, only_if="paused parked"))

    async def cancel(
        self, tenant_id: str, run_id: str, reason: str, by: str, *, force: bool = False
    ) -> None:
        """Ask the run to clean up and end. A parked run does so once it can continue.

        It ends at once if it has not begun, or if its workflow on Temporal cannot continue. Its
        pending approvals, and those of its descendants, are withdrawn.
        """
        # Read first, since the run's clean-up may ask for approvals that must stay open.
        pending = await self._approvals.pending_in_tree(tenant_id, run_id)
        is_new = await self._cancel(tenant_id, run_id, reason, by, force)
        # A repeated cancel withdraws only what the first missed because of a crash.
        keys = [key for key, is_cancelled in pending.items() if is_new or is_cancelled]
        await self._approvals.withdraw(tenant_id, keys, cancelled_run_id=run_id)

    async def _cancel(self, tenant_id: str, run_id: str, reason: str, by: str, force: bool) -> bool:
        """False if the run had been asked to cancel before."""
        if force and not reason and (earlier := await self._events.with_key(run_id, CANCEL_KEY)):
            reason = earlier.read(events.CancelRequested).reason
        ended = LogEvent.new(events.WorkflowCancelled(reason, by if force else None))
        end = Append(run_id, tenant_id, [ended], status=Status.CANCELLED)
        end.only_if = None if force else "pending"
        asked = LogEvent.new(events.CancelRequested(reason, by))
        ask = Append(run_id, tenant_id, [asked], key=CANCEL_KEY, status=Status.RUNNING)
        ask.only_if = "running sleeping paused"
        while not (await self._accepted(end) or await self._accepted(ask)):
            run = await self._runs.describe(tenant_id, run_id)
            if run.has_ended:
                raise already_ended(run_id, run.status)
            if run.error and run.error["code"] in ("workflow_lost", LogRewound.code):
                end.only_if = None
            elif await self._events.with_key(run_id, CANCEL_KEY):
                if run.status is Status.PAUSED:  # it was asked before, and paused since
                    await self.resume(tenant_id, run_id, by)
                return False
            elif await self._accepted(replace(ask, only_if="parked", status=Status.PARKED)):
                break
        return True

    async def resolve(self, tenant_id: str, run_id: str, resolution: events.StepResolved) -> None:
        """Record how a step with an unknown outcome really ended."""
        step_id = resolution.step_id
        await self._runs.get(tenant_id, run_id)
        if not any(map(_is_unknown_outcome, await self._events.with_name(run_id, step_id))):
            raise Conflict(f"Step '{step_id}' has not ended as outcome_unknown.")
        event = LogEvent.new(resolution)
        if (await self.add(tenant_id, run_id, event, key=event.name)).payload != event.payload:
            raise Conflict(f"Step '{step_id}' has been resolved already.")

    async def _command(self, append: Append) -> None:
        """A command that is already in force is not an error, so that it is safe to repeat."""
        if not await self._accepted(append):
            run = await self._runs.get(append.tenant_id, append.run_id)
            if run.has_ended:
                raise already_ended(append.run_id, run.status)

    async def _accepted(self, append: Append) -> bool:
        with suppress(asyncpg.UniqueViolationError):  # another process won with the same key
            return await self._log.append(append) is not None
        return False


def _is_unknown_outcome(event: LogEvent) -> bool:
    failed = event.read_if(events.AttemptFailed)
    return bool(failed and failed.error["code"] == Interrupted.code and failed.retry_at is None)
