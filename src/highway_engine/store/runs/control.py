"""What can be done to a run from outside. Each is an event in its log, for its runtime to obey."""

from contextlib import suppress

import asyncpg
from msgspec.structs import replace

from highway_engine.core.errors import Conflict, LimitExceeded, LogRewound
from highway_engine.core.events import EventType, LogEvent, StepResolved, inbox_name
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


class RunControl:
    def __init__(self, log: LogWriter, runs: Runs, events: LogReader, approvals: Approvals) -> None:
        self._log = log
        self._runs = runs
        self._events = events
        self._approvals = approvals

    async def send(self, tenant_id: str, run_id: str, event: LogEvent, key: str | None) -> LogEvent:
        """Queue a signal or an update. A repeat of the key gives the first one's event."""
        stored = await self.add(tenant_id, run_id, event, key and f"sent:{key}")
        if stored is not event and (stored.type, stored.payload) != (event.type, event.payload):
            raise Conflict("This idempotency key was used for another message. Use a new key.")
        return stored

    async def add(
        self,
        tenant_id: str,
        run_id: str,
        event: LogEvent,
        key: str | None,
        source: Fence | None = None,
    ) -> LogEvent:
        """Append an event once per key, and return the one that the log holds."""
        append = Append(run_id, tenant_id, [event], key, queued=event.places, source=source)
        if await self._accepted(append):
            return event
        run = await self._runs.get(tenant_id, run_id)
        if key and (earlier := await self._events.with_key(run_id, key)):
            return earlier
        if run.has_ended:
            raise already_ended(run_id, run.status)
        if source:
            if not await self._runs.is_current(source):
                raise attempt_over()
            return await self.add(tenant_id, run_id, event, key, source)
        raise LimitExceeded(
            f"Run {run_id} is at the limit of messages that it has not taken: "
            f"{MAX_QUEUED_MESSAGES:,}, where each counts once more for every "
            f"{QUEUED_MESSAGE_BYTES >> 10} KB. Send again once it has caught up."
        )

    async def pause(self, tenant_id: str, run_id: str, by: str) -> None:
        event = LogEvent.of(EventType.WORKFLOW_PAUSED, {"by": by})
        only_if = "pending running sleeping parked"
        await self._order(Append(run_id, tenant_id, [event], None, only_if, Status.PAUSED))

    async def resume(self, tenant_id: str, run_id: str, by: str) -> None:
        event = LogEvent.of(EventType.WORKFLOW_RESUMED, {"by": by})
        await self._order(
            Append(
                run_id,
                tenant_id,
                [event],
                None,
                "paused parked",
                Status.RUNNING,
                resets_crashes=True,
            )
        )

    async def cancel(
        self, tenant_id: str, run_id: str, reason: str, by: str, *, force: bool = False
    ) -> None:
        """Ask the run to clean up and end. A parked one does so once its code can go on.

        It ends here and now if it has not begun, or if its workflow on Temporal cannot go on. The
        approvals that it and the runs below it have open are withdrawn.
        """
        unclosed = await self._approvals.open_under(tenant_id, run_id)  # before clean-up opens any
        is_new = await self._cancel(tenant_id, run_id, reason, by, force)
        # A repeat only finishes what a crash has kept the first from doing.
        keys = [key for key, is_cancelled in unclosed.items() if is_new or is_cancelled]
        await self._approvals.withdraw(tenant_id, keys, cancelled_run_id=run_id)

    async def _cancel(self, tenant_id: str, run_id: str, reason: str, by: str, force: bool) -> bool:
        """False if it had been asked before."""
        ended = LogEvent.of(EventType.WORKFLOW_CANCELLED, {"reason": reason})
        asked = LogEvent.of(EventType.CANCEL_REQUESTED, {"reason": reason, "by": by})
        end = Append(
            run_id, tenant_id, [ended], None, None if force else "pending", Status.CANCELLED
        )
        ask = Append(
            run_id, tenant_id, [asked], CANCEL_KEY, "running sleeping paused", Status.RUNNING
        )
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

    async def resolve(self, tenant_id: str, run_id: str, resolution: StepResolved) -> None:
        """Say how a step with an unknown outcome really ended."""
        step_id = resolution.step_id
        await self._runs.get(tenant_id, run_id)
        if not any(map(_is_unknown_outcome, await self._events.with_name(run_id, step_id))):
            raise Conflict(f"Step '{step_id}' has not ended as outcome_unknown.")
        name = inbox_name(EventType.STEP_RESOLVED, step_id)
        event = LogEvent.of(EventType.STEP_RESOLVED, resolution, name)
        if (await self.add(tenant_id, run_id, event, name)).payload != event.payload:
            raise Conflict(f"Step '{step_id}' has been resolved already.")

    async def _order(self, append: Append) -> None:
        """An order that is in force already is no error, so that it is safe to repeat."""
        if not await self._accepted(append):
            run = await self._runs.get(append.tenant_id, append.run_id)
            if run.has_ended:
                raise already_ended(append.run_id, run.status)

    async def _accepted(self, append: Append) -> bool:
        with suppress(asyncpg.UniqueViolationError):  # another process won with the same key
            return await self._log.append(append) is not None
        return False


def _is_unknown_outcome(event: LogEvent) -> bool:
    if event.type != EventType.STEP_FAILED:
        return False
    failed = event.payload
    return failed["error"]["code"] == "outcome_unknown" and failed["retry_at"] is None
