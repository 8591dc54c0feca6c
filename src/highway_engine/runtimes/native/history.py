"""What a run's log says since its last snapshot, and replaying the workflow through it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Self, cast

import msgspec

from highway_engine.chat.events import MessageDelta
from highway_engine.core import events
from highway_engine.core.errors import ReplayMismatch, WorkflowStalled, describe
from highway_engine.core.events import LogEvent
from highway_engine.core.step_state import ATTEMPT_END_TYPES, StepState
from highway_engine.core.steps import StepCall
from highway_engine.runtimes.shared.execution import Execution
from highway_engine.store.log.reader import LogReader
from highway_engine.store.scheduling.claims import Claim

_WAIT_TYPES = (events.WaitStarted.type, events.WaitCompleted.type)
_PARKING_TYPES = (events.WorkflowParked.type, events.WorkflowResumed.type)


class NativeSnapshot(events.SnapshotTaken):
    """The payload of `snapshot_taken`, with the native runtime's position in the log."""

    through: int = 0
    """The last event that had been read."""
    unread: list[int] = msgspec.field(default_factory=list)
    """The messages up to that event that no wait had consumed."""
    cancel_reason: str | None = None
    """A request to cancel that had been read, but had not reached the workflow."""


def undelivered(outcome: LogEvent) -> LogEvent:
    """Mark an outcome that is logged while the run is parked.

    Replay applies it later, at the position of its `outcome_delivered` event.
    """
    return LogEvent(
        outcome.type, outcome.data[:-1] + b',"undelivered":true}', outcome.at, outcome.name
    )


@dataclass(slots=True)
class StepRecord(StepState):
    """A step whose outcome has not reached the workflow yet."""

    began_in: str | None = None
    """The run that made the first attempt, if this log is a copy of that run's."""
    outcome: LogEvent | None = None
    """It is in the log, but has not reached the workflow."""


@dataclass
class History:
    snapshot: NativeSnapshot
    starts: list[datetime]
    """When the code started: in the original run, and then in each fork of it."""
    own_events: list[LogEvent] = field(default_factory=list)
    """The events that the run's owners wrote, as opposed to clients."""
    messages: dict[int, LogEvent] = field(default_factory=dict)
    """Replay removes those that a wait consumed."""
    cancel_reason: str | None = None
    """Set if a request to cancel has not reached the workflow yet."""
    steps: dict[str, StepRecord] = field(default_factory=dict)
    logged_waits: set[str] = field(default_factory=set)

    @property
    def began_at(self) -> datetime:
        """A fork starts anew, so that its time-outs do too, unless it begins from a snapshot."""
        return self.starts[0 if self.snapshot.operations else -1]

    @classmethod
    def of(cls, started: LogEvent, logged: list[LogEvent]) -> Self:
        """The caller adds the messages in `snapshot.unread`, which may lie before `logged`."""
        history = cls(NativeSnapshot(), [started.at])
        for event in logged:
            if event.type == events.SnapshotTaken.type:
                history.snapshot = event.read(NativeSnapshot)
                history.starts, history.own_events = [event.at], []
                if history.snapshot.cancel_reason is not None:
                    history.cancel_reason = history.snapshot.cancel_reason
            elif event.type == events.CancelRequested.type:
                history.cancel_reason = event.read(events.CancelRequested).reason
            elif event.fencing_token is not None and event.type not in _PARKING_TYPES:
                history.own_events.append(event)
                if event.type == events.CancelDelivered.type:
                    history.cancel_reason = None
                elif event.type == events.WorkflowForked.type:
                    history.starts.append(event.at)
        through = history.snapshot.through
        history.messages = {e.seq: e for e in logged if e.is_message and e.seq > through}
        return history

    def replay(self, execution: Execution) -> Iterator[None]:
        """Bring a new execution to where the log ends, an event at a time, or raise ReplayMismatch.

        Events that the code emits meanwhile are dropped, since the log has them already.
        """
        if not self.own_events:
            execution.start()
            return
        markers = [n for n, e in enumerate(self.own_events) if e.type == events.WorkflowForked.type]
        forks = [self.own_events[n].read(events.WorkflowForked) for n in markers]
        # Inputs may hold a run's id or its start, so copied events are checked as their own run's.
        for number, end in enumerate(markers):
            own_events, messages = self.own_events[:end], dict(self.messages)
            part = History(self.snapshot, self.starts[: number + 1], own_events, messages)
            writer = forks[number].written_in or forks[number].run_id
            original = execution.as_run(writer, part.began_at)
            redone = {id for f in forks[number:] for id in (f.step_id, *(f.retried or ()))}
            try:
                yield from part._replay(original, redone)
            finally:
                original.abandon()
        yield from self._replay(execution, set())

    def _replay(self, execution: Execution, redone: set[str]) -> Iterator[None]:
        """Only inputs logged after the last fork are checked, and not those of `redone` steps."""
        execution.known_patches = {
            event.name or "" for event in self.own_events if event.type == events.PatchApplied.type
        }
        forks_ahead = len(self.starts) - 1
        execution.start()
        for event in self.own_events:
            execution.changes.clear()
            if event.type == events.StepStarted.type:
                self._replay_start(execution, event, not (forks_ahead or event.name in redone))
            elif event.type in ATTEMPT_END_TYPES:
                self._replay_end(execution, event)
            elif (
                event.type == events.OutcomeDelivered.type and event.name
            ):  # a workflow's own has no name
                outcome = self.steps.pop(_expect(execution, event, is_step=True)).outcome
                assert outcome
                execution.apply(outcome)
            elif event.type in _WAIT_TYPES:
                self._replay_wait(execution, event)
            elif event.type == events.CancelDelivered.type:
                execution.apply(event)
            elif event.type == events.WorkflowForked.type:
                forks_ahead -= 1
                self._inherit_steps(event.read(events.WorkflowForked))
            yield
        execution.known_patches = None
        execution.changes = [operation for operation, _ in execution.open.values()]

    def _inherit_steps(self, fork: events.WorkflowForked) -> None:
        """Steps that had begun keep their idempotency keys, as they may have taken effect."""
        before = self.steps
        self.steps = {id: step for id, step in before.items() if step.attempts or step.outcome}
        # In a log of format 1 the fork has no `retried`, and retries only its own step, if open.
        for step_id in before.keys() & {fork.step_id} if fork.retried is None else fork.retried:
            self.steps[step_id] = StepRecord(began_in=before.get(step_id, StepRecord()).began_in)
        for record in self.steps.values():
            record.began_in = record.began_in or fork.written_in or fork.run_id

    def _replay_start(self, execution: Execution, event: LogEvent, is_checked: bool) -> None:
        step_id = _expect(execution, event, is_step=True)
        self.steps.setdefault(step_id, StepRecord()).apply(event)
        if is_checked:
            execution.inputs.compare(cast(StepCall, execution.open[step_id][0]), event)

    def _replay_end(self, execution: Execution, event: LogEvent) -> None:
        is_awaited = event.name in execution.stopping and not execution.ending
        if event.type == events.StepCancelled.type and not is_awaited:
            return
        step_id = event.name or ""
        record = self.steps.get(step_id) or self.steps.setdefault(step_id, StepRecord())
        record.apply(event)
        if record.undelivered:
            record.outcome = event
            return
        _expect(execution, event, is_step=True)
        if record.ended_as:
            del self.steps[step_id]
            execution.apply(event)

    def _replay_wait(self, execution: Execution, event: LogEvent) -> None:
        wait_id = _expect(execution, event, is_step=False)
        if event.type == events.WaitStarted.type:
            self.logged_waits.add(wait_id)
        else:
            self.logged_waits.discard(wait_id)
            seq = event.read(events.WaitCompleted).message_seq
            execution.apply(event, None if seq is None else self.messages.pop(seq))


async def read_history(reader: LogReader, claim: Claim) -> History:
    """One range of the log, from the last snapshot to where the run was claimed.

    The deltas of streamed replies are most of a chat's log, and replay has no use for them.
    """
    run_id, logged = claim.run.id, list[LogEvent]()
    after = claim.replay_from - 1
    read = partial(reader.page, run_id, except_type=MessageDelta.type)
    while after < claim.last_seq and (page := await read(after)):
        logged += [event for event in page if event.seq <= claim.last_seq]
        after = page[-1].seq
    history = History.of(claim.started, logged)
    if history.snapshot.unread:
        history.messages |= {e.seq: e for e in await reader.at(run_id, history.snapshot.unread)}
    return history


def _expect(execution: Execution, event: LogEvent, *, is_step: bool) -> str:
    operation_id = event.name or ""
    found = execution.open.get(operation_id)
    is_over = execution.ending or execution.fault
    if found and not is_over and isinstance(found[0], StepCall) == is_step:
        return operation_id
    if isinstance(execution.fault, WorkflowStalled):
        raise execution.fault
    if execution.fault:
        error = describe(execution.fault.__cause__ or execution.fault)
        instead = f"fails with {error['type']}: {error['message']}"
    elif isinstance(execution.ending, LogEvent):
        failed = execution.ending.read_if(events.WorkflowFailed)
        instead = "fails with {type}: {message}".format_map(failed.error) if failed else "ends"
    elif execution.ending:
        instead = "takes a snapshot"
    else:
        instead = "reaches " + ", ".join(f"'{name}'" for name in list(execution.open)[:5])
    raise ReplayMismatch(
        f"Event {event.seq} of the log is the {'step' if is_step else 'wait'} '{operation_id}', "
        f"but the code now {instead}. Deploy code that matches, guarding the change with "
        "ctx.patched(), and the run will continue."
    )
