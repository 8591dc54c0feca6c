"""Holds a finished conversation's log against what its customer did and saw."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from highway_engine.core.events import EventType
from highway_engine.core.values import Json, JsonObject
from highway_engine.drill.plan import Kind
from highway_engine.drill.processes import pid_of
from highway_engine.drill.report import Violation

Log = list[JsonObject]
Findings = Iterator[tuple[Violation, str]]


@dataclass
class Witness:
    sent: list[str] = field(default_factory=list)
    """The messages that the API acknowledged, in order. No two are alike."""
    answers: dict[str, Json] = field(default_factory=dict)
    streamed: Log = field(default_factory=list)
    was_in_doubt: bool = False


def audit(log: Log, witness: Witness) -> Findings:
    yield from _messages(log, witness.sent)
    yield from _answers(log, witness.answers)
    yield from _stream(log, witness.streamed)
    yield from _replies(log)
    yield from _steps(log)


def takeovers(
    log: Log, victims: Mapping[int, tuple[Kind, datetime]]
) -> Iterator[tuple[int, float]]:
    """For each step that a fault cut off: the victim, and the seconds until it began elsewhere."""
    under_way: dict[str, int] = {}
    for event in log:
        kind, step = event["event_type"], event["payload"]
        if kind == EventType.STEP_FAILED:
            under_way.pop(step["step_id"], None)
        elif kind == EventType.STEP_STARTED:
            former = under_way.get(step["step_id"])
            under_way[step["step_id"]] = pid = pid_of(step["worker"])
            if former and former != pid and former in victims:
                delay = datetime.fromisoformat(event["timestamp"]) - victims[former][1]
                if delay.total_seconds() > 0:  # or else it lost the step to an earlier fault
                    yield former, delay.total_seconds()


def _messages(log: Log, sent: list[str]) -> Findings:
    messages = _payloads(log, EventType.MESSAGE_COMPLETED)
    heard = [message["content"] for message in messages if message["role"] == "user"]
    for text in Counter(sent) - Counter(heard):
        yield Violation.MESSAGE_LOST, repr(text)
    for text in Counter(heard) - Counter(sent):
        yield Violation.MESSAGE_DOUBLED, repr(text)
    if heard != sent and sorted(heard) == sorted(sent):
        yield Violation.MESSAGE_MISPLACED, repr(heard)
    others = Counter(message["message_id"] for message in messages if message["role"] != "user")
    for message_id in others - Counter(set(others)):
        yield Violation.MESSAGE_DOUBLED, f"message {message_id}"


def _answers(log: Log, answers: dict[str, Json]) -> Findings:
    asked = {
        event["seq"]: event["payload"]["payload"]["message"]
        for event in log
        if event["event_type"] == EventType.UPDATE_RECEIVED
    }
    logged = defaultdict(list)
    for reply in _payloads(log, EventType.UPDATE_REPLIED):
        logged[asked[reply["update_id"]]].append(reply["result"])
    for text, answer in answers.items():
        if answer not in logged[text]:
            yield Violation.MESSAGE_LOST, f"the answer to {text!r}"
        elif len(logged[text]) > 1:
            yield Violation.MESSAGE_DOUBLED, f"the answer to {text!r}"


def _stream(log: Log, streamed: Log) -> Findings:
    if [event["seq"] for event in log] != list(range(1, len(log) + 1)):
        yield Violation.STREAM_GAP, "the log is not numbered from 1 without gaps"
    elif streamed != log:
        yield Violation.STREAM_GAP, f"the {len(streamed)} events streamed are not the log's"


def _replies(log: Log) -> Findings:
    """A client that draws the pieces, and wipes those taken back, must end with the reply."""
    drawn: defaultdict[str, str] = defaultdict(str)
    for event in log:
        kind, message = event["event_type"], event["payload"]
        if kind == EventType.MESSAGE_DELTA:
            drawn[message["message_id"]] += message["text"]
        elif kind == EventType.MESSAGE_DISCARDED:
            drawn[message["message_id"]] = ""
    for message in _payloads(log, EventType.MESSAGE_COMPLETED):
        shown = drawn[message["message_id"]]
        if message["role"] == "assistant" and shown.strip() != message["content"].strip():
            yield Violation.REPLY_GARBLED, f"{shown!r} for {message['content']!r}"


def _steps(log: Log) -> Findings:
    finished = set()
    for event in log:
        kind, step = event["event_type"], event["payload"]
        if kind in (EventType.STEP_STARTED, EventType.STEP_COMPLETED):
            if step["step_id"] in finished:
                yield Violation.STEP_REPEATED, f"step {step['step_id']}, event {event['seq']}"
            if kind == EventType.STEP_COMPLETED:
                finished.add(step["step_id"])


def _payloads(log: Log, kind: EventType) -> list[JsonObject]:
    return [event["payload"] for event in log if event["event_type"] == kind]
