"""Every check of the drill can fail."""

from collections import Counter
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from highway_engine.devtools.drill import Kind, Report, Violation
from highway_engine.devtools.drill.audit import (
    Observed,
    audit,
    is_owed_a_ticket,
    is_withdrawn,
    takeovers,
)
from highway_engine.devtools.drill.plan import plan_faults
from highway_engine.devtools.drill.services import Ledger

SOUND = {
    "asked": ("update_received", {"name": "user_message", "payload": {"message": "one"}}),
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
EVENTS = SOUND | {
    "sent": ("signal_received", {"name": "user_message", "payload": {"message": "two"}}),
    "approved": ("approval_resolved", {"status": "approved"}),
    "stop": ("signal_received", {"name": "stop"}),
    "cancel": ("cancel_requested", {}),
    "doubt": ("step_failed", {"step_id": "model:1", "error": {"code": "outcome_unknown"}}),
}


def log_of(names):
    return [
        {
            "seq": seq,
            "event_type": EVENTS[name][0],
            "payload": EVENTS[name][1],
            "timestamp": f"2030-01-01T00:00:{seq:02}Z",
        }
        for seq, name in enumerate(names.split(), 1)
    ]


def found(log, streamed, victims=None, **more):
    observed = Observed(sent=["one", "two"], answers={"one": "Hi"}, streamed=streamed, **more)
    return [violation for violation, _ in audit(log, observed, victims or {})]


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
        ("answer", "answer approved stop", []),
        ("answer", "answer stop approved", [Violation.BOOKING_WITHDRAWN]),
        ("answer", "answer cancel approved", [Violation.BOOKING_WITHDRAWN]),
    ],
)
def test_a_spoilt_log(sound, spoilt, violations):
    log = log_of(ALL.replace(sound, spoilt))
    assert found(log, log) == violations


def test_a_spoilt_stream():
    log = log_of(ALL)
    for streamed in (log[:4] + log[5:], log[:5] + log[4:], log[:-1]):
        assert found(log, streamed) == [Violation.STREAM_GAP]


@pytest.mark.parametrize(
    ("missing", "lost", "violations"),
    [
        ("two", "sent", []),
        ("answer", "answer", []),
        ("approved", "approved", []),
        ("two", "answer", [Violation.MESSAGE_LOST]),
        ("answer", "sent", [Violation.MESSAGE_LOST]),
        ("approved", "sent", [Violation.DECISION_LOST]),
    ],
)
def test_only_what_a_replica_lacked_may_be_lost(missing, lost, violations):
    log = log_of(f"{ALL} approved".replace(missing, ""))
    assert found(log, log, decided=["approved"], lost=log_of(lost)) == violations


@pytest.mark.parametrize(
    ("victims", "violations"),
    [
        ({12: (Kind.KILL, 99)}, []),
        ({12: (Kind.KILL, 101)}, [Violation.NEEDLESS_UNKNOWN_OUTCOME]),
        ({11: (Kind.KILL, 99)}, [Violation.NEEDLESS_UNKNOWN_OUTCOME]),
    ],
)
def test_only_the_loss_of_its_own_worker_explains_an_unknown_outcome(victims, violations):
    log = log_of(ALL.replace("done", "doubt"))
    assert found(log, log, victims, streamed_at={9: 100}) == violations


@pytest.mark.parametrize(
    ("names", "is_owed", "is_forbidden"),
    [
        ("approved", True, False),
        ("approved doubt", False, False),
        ("approved cancel", False, False),
        ("stop", False, True),
        ("cancel approved", False, True),
    ],
)
def test_the_log_says_whether_there_must_be_a_ticket(names, is_owed, is_forbidden):
    log = log_of(names)
    assert (is_owed_a_ticket(log), is_withdrawn(log, Observed())) == (is_owed, is_forbidden)


def test_spoilt_bookings():
    report = Report()
    ledger = Ledger(report)
    ledger.approved |= {"once", "twice", "before", "after"}
    ledger.withdraw("after")
    for flight in ("once", "twice", "twice", "early", "before", "after"):
        ledger.book(flight)
    ledger.withdraw("before")
    ledger.withdraw("never")

    assert report.violations == [
        (Violation.BOOKING_DOUBLED, "another ticket for twice"),
        (Violation.BOOKING_UNAPPROVED, "early"),
        (Violation.BOOKING_WITHDRAWN, "a ticket for after"),
        (Violation.BOOKING_WITHDRAWN, "a ticket for before"),
    ]


def test_a_takeover_lasts_from_the_fault_to_the_next_attempt():
    report = Report()
    victims = {11: (Kind.KILL, datetime(2030, 1, 1, 0, 0, 5, 250_000, UTC).timestamp())}
    for takeover in takeovers(log_of(ALL), victims):
        report.recovered(*takeover)

    assert report.recovery_seconds(Kind.KILL) == [0.75]
    assert report.recovery_seconds(Kind.FREEZE) == []


@given(st.integers(), st.sets(st.sampled_from(Kind), min_size=1))
def test_a_seed_decides_the_faults_and_the_first_hold_every_kind(seed, kinds):
    faults = plan_faults(seed, len(kinds), kinds)
    assert faults == plan_faults(seed, len(kinds), kinds)
    assert {fault.kind for fault in faults} == kinds


def test_a_long_drill_has_each_kind_once_in_a_hundred():
    kinds = Counter(fault.kind for fault in plan_faults(1, 10_000, Kind))
    assert min(kinds[kind] for kind in Kind) >= 100
