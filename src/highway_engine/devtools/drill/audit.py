"""Checks a finished conversation's log against what its customer did and saw."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from math import inf
from operator import eq

from highway_engine.chat.events import MessageCompleted, MessageDelta, MessageDiscarded
from highway_engine.core import events
from highway_engine.core.events import LogEvent
from highway_engine.core.values import Json, JsonObject
from highway_engine.devtools.drill.plan import Kind
from highway_engine.devtools.drill.processes import pid_of
from highway_engine.devtools.drill.report import Violation

Log = list[JsonObject]
Findings = Iterator[tuple[Violation, str]]
Victims = Mapping[int, tuple[Kind, float]]
"""What was done to which worker, by its process id, and when."""

_WITHDRAWALS = (Kind.CANCEL, Kind.STOP)


@dataclass
class Observed:
    sent: list[str] = field(default_factory=list)
    """The messages that the API acknowledged, in order. No two are alike."""
    answers: dict[str, Json] = field(default_factory=dict)
    decided: list[str] = field(default_factory=list)
    """Which of `approved`, `rejected`, `cancel` and `stop` the API acknowledged."""
    streamed: Log = field(default_factory=list)
    streamed_at: dict[int, float] = field(default_factory=dict)
    """When each event came, by its `seq`. The engine's own clocks are not to be trusted."""
    lost: Log = field(default_factory=list)
    """The events that a promoted replica had not received. Only these may be missing."""


def audit(log: Log, observed: Observed, victims: Victims) -> Findings:
    yield from _messages(log, observed)
    yield from _answers(log, observed)
    yield from _decisions(log, observed)
    yield from _stream(log, observed.streamed)
    yield from _replies(log)
    yield from _steps(log)
    if not observed.lost:
        yield from _unknown_outcomes(log, observed, victims)


def is_owed_a_ticket(log: Log) -> bool:
    is_in_doubt = any(_is_unknown_outcome(step) for _, step in _read(log, events.AttemptFailed))
    return _decided(log) == ["approved"] and not is_in_doubt


def is_withdrawn(log: Log, observed: Observed) -> bool:
    """Whether a cancel or a stop came before any approval."""
    first = next(iter(_decided(log)), None)
    return first in _WITHDRAWALS and "approved" not in _decided(observed.lost)


def has_streamed_a_lost_end(observed: Observed) -> bool:
    """Whether the stream showed a final event that a failover then lost, and so closed."""
    ends = [event["seq"] for event in observed.lost if event["event_type"] in events.FINAL_TYPES]
    return bool(observed.streamed) and observed.streamed[-1]["seq"] in ends


def takeovers(log: Log, victims: Victims) -> Iterator[tuple[Kind, float, float]]:
    """For each step that a fault cut off: its kind and time, and the seconds to its next start."""
    under_way: dict[str, int] = {}
    for event, step in _read(log, events.StepStarted, events.AttemptFailed):
        former = under_way.pop(step.step_id, None)
        if isinstance(step, events.StepStarted):
            under_way[step.step_id] = pid = pid_of(step.worker)
            if former and former != pid and former in victims:
                fault, at = victims[former]
                seconds = datetime.fromisoformat(event["timestamp"]).timestamp() - at
                if seconds > 0:  # or else it lost the step to an earlier fault
                    yield fault, at, seconds


def _messages(log: Log, observed: Observed) -> Findings:
    messages = [message for _, message in _read(log, MessageCompleted)]
    heard = [message.content for message in messages if message.role == "user"]
    lost = _received(observed.lost).values()
    sent = [text for text in observed.sent if text in heard or text not in lost]
    for text in Counter(sent) - Counter(heard):
        yield Violation.MESSAGE_LOST, repr(text)
    for text in Counter(heard) - Counter(sent):
        yield Violation.MESSAGE_DOUBLED, repr(text)
    if heard != sent and sorted(heard) == sorted(sent):
        yield Violation.MESSAGE_MISPLACED, repr(heard)
    others = Counter(message.message_id for message in messages if message.role != "user")
    for message_id in others - Counter(set(others)):
        yield Violation.MESSAGE_DOUBLED, f"message {message_id}"


def _answers(log: Log, observed: Observed) -> Findings:
    asked = _received(log)
    lost = [reply.result for _, reply in _read(observed.lost, events.UpdateReplied)]
    logged = defaultdict(list)
    for _, reply in _read(log, events.UpdateReplied):
        logged[asked.get(reply.update_id)].append(reply.result)
    for text, answer in observed.answers.items():
        if answer not in logged[text] + lost:
            yield Violation.MESSAGE_LOST, f"the answer to {text!r}"
        elif len(logged[text]) > 1:
            yield Violation.MESSAGE_DOUBLED, f"the answer to {text!r}"


def _decisions(log: Log, observed: Observed) -> Findings:
    decided = _decided(log)
    for decision in set(observed.decided) - {*decided, *_decided(observed.lost)}:
        yield Violation.DECISION_LOST, decision
    if "approved" in decided and decided[0] in _WITHDRAWALS:
        yield Violation.BOOKING_WITHDRAWN, f"approved after a {decided[0]}"


def _stream(log: Log, streamed: Log) -> Findings:
    if [event["seq"] for event in log] != list(range(1, len(log) + 1)):
        yield Violation.STREAM_GAP, "the log is not numbered from 1 without gaps"
    elif streamed != log:
        same = sum(takewhile(bool, map(eq, streamed, log)))
        yield Violation.STREAM_GAP, f"the stream parts from the log after event {same}"


def _replies(log: Log) -> Findings:
    """A client that draws the pieces, and wipes those taken back, must end with the reply."""
    drawn: defaultdict[str, str] = defaultdict(str)
    for _, message in _read(log, MessageDelta, MessageDiscarded):
        if isinstance(message, MessageDelta):
            drawn[message.message_id] += message.text
        else:
            drawn[message.message_id] = ""
    for _, reply in _read(log, MessageCompleted):
        shown = drawn[reply.message_id]
        if reply.role == "assistant" and shown.strip() != reply.content.strip():
            yield Violation.REPLY_GARBLED, f"{shown!r} for {reply.content!r}"


def _steps(log: Log) -> Findings:
    finished = set()
    for event, step in _read(log, events.StepStarted, events.StepCompleted):
        if step.step_id in finished:
            yield Violation.STEP_REPEATED, f"step {step.step_id}, event {event['seq']}"
        if isinstance(step, events.StepCompleted):
            finished.add(step.step_id)


def _unknown_outcomes(log: Log, observed: Observed, victims: Victims) -> Findings:
    workers = {}
    for event, step in _read(log, events.StepStarted, events.AttemptFailed):
        if isinstance(step, events.StepStarted):
            workers[step.step_id] = pid_of(step.worker)
        elif _is_unknown_outcome(step):
            victim, seq = victims.get(workers[step.step_id]), event["seq"]
            if victim is None or observed.streamed_at.get(seq, inf) < victim[1]:
                yield Violation.NEEDLESS_UNKNOWN_OUTCOME, f"step {step.step_id}, event {seq}"


def _is_unknown_outcome(step: events.StepEvent) -> bool:
    return isinstance(step, events.AttemptFailed) and step.error["code"] == "outcome_unknown"


def _decided(log: Log) -> list[str]:
    """What people decided about the booking, in the log's order."""
    decisions: list[str] = []
    for _, payload in _read(
        log, events.ApprovalResolved, events.CancelRequested, events.SignalReceived
    ):
        match payload:
            case events.ApprovalResolved(status="approved" | "rejected"):
                decisions.append(payload.status)
            case events.CancelRequested():
                decisions.append(Kind.CANCEL)
            case events.SignalReceived(name="stop"):
                decisions.append(Kind.STOP)
    return decisions


def _received(log: Log) -> dict[int, str]:
    """The customer's messages, by their place in the log."""
    return {
        event["seq"]: message.payload["message"]
        for event, message in _read(log, events.UpdateReceived, events.SignalReceived)
        if message.name == "user_message"
    }


def _read(log: Log, *structs: type[events.P]) -> Iterator[tuple[JsonObject, events.P]]:
    """The events of some types, each with its payload."""
    for event in log:
        if payload := LogEvent.custom(event["event_type"], event["payload"]).read_if(*structs):
            yield event, payload
