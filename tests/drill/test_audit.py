"""Every check of the drill can fail."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.drill import Kind, Report, Violation
from highway_engine.drill.audit import Witness, audit, takeovers
from highway_engine.drill.peers import Ledger
from highway_engine.drill.plan import plan_faults

SOUND = {
    "asked": ("update_received", {"payload": {"message": "one"}}),
    "one": ("message_completed", {"message_id": "1", "role": "user", "content": "one"}),
    "two": ("message_completed", {"message_id": "2", "role": "user", "content": "two"}),
    "start": ("step_started", {"step_id": "model:1", "worker": "host:11"}),
    "cut": ("message_delta", {"message_id": "3", "text": "He"}),
    "again": ("step_started", {"step_id": "model:1", "worker": "host:12"}),
    "discard": ("message_discarded", {"message_id": "3"}),
    "piece": ("message_delta", {"message_id": "3", "text": "Hi"}),
    "done": ("step_completed", {"step_id": "model:1"}),
    "reply": ("message_completed", {"message_id": "3", "role": "assistant", "content": "Hi"}),
    "answer": ("update_replied", {"update_id": 1, "result": "Hi"}),
}
ALL = " ".join(SOUND)


def log_of(names):
    return [
        {
            "seq": seq,
            "event_type": SOUND[name][0],
            "payload": SOUND[name][1],
            "timestamp": f"2030-01-01T00:00:{seq:02}Z",
        }
        for seq, name in enumerate(names.split(), 1)
    ]


def found(log, streamed):
    witness = Witness(sent=["one", "two"], answers={"one": "Hi"}, streamed=streamed)
    return [violation for violation, _ in audit(log, witness)]


@pytest.mark.parametrize(
    ("sound", "spoilt", "violations"),
    [
        ("", "", []),
        ("two", "", [Violation.MESSAGE_LOST]),
        ("answer", "", [Violation.MESSAGE_LOST]),
        ("two", "two two", [Violation.MESSAGE_DOUBLED]),
        ("reply", "reply reply", [Violation.MESSAGE_DOUBLED]),
        ("answer", "answer answer", [Violation.MESSAGE_DOUBLED]),
        ("one two", "two one", [Violation.MESSAGE_MISPLACED]),
        ("discard", "", [Violation.REPLY_GARBLED]),
        (" done", " done again", [Violation.STEP_REPEATED]),
    ],
)
def test_a_spoilt_log(sound, spoilt, violations):
    log = log_of(ALL.replace(sound, spoilt))
    assert found(log, log) == violations


def test_a_spoilt_stream():
    log = log_of(ALL)
    for streamed in (log[:4] + log[5:], log[:5] + log[4:], log[:-1]):
        assert found(log, streamed) == [Violation.STREAM_GAP]


def test_spoilt_bookings():
    ledger = Ledger()
    ledger.approved |= {"once", "twice"}
    for flight in ("once", "twice", "twice", "early"):
        ledger.book(flight)
    ledger.approved.add("early")

    assert list(ledger.audit()) == [
        (Violation.BOOKING_DOUBLED, "2 tickets for twice"),
        (Violation.BOOKING_UNAPPROVED, "early"),
    ]


def test_a_takeover_lasts_from_the_fault_to_the_next_attempt():
    report = Report()
    report.victims[11] = Kind.KILL, datetime(2030, 1, 1, 0, 0, 5, 250_000, UTC)
    for takeover in takeovers(log_of(ALL), report.victims):
        report.took_over(*takeover)

    assert report.takeover_seconds(Kind.KILL) == [0.75]
    assert report.takeover_seconds(Kind.FREEZE) == []


@given(st.integers(), st.sets(st.sampled_from(Kind), min_size=1))
def test_a_seed_decides_the_faults_and_ten_hold_every_kind(seed, kinds):
    faults = plan_faults(seed, 10, kinds)
    assert faults == plan_faults(seed, 10, kinds)
    assert {fault.kind for fault in faults} == kinds
