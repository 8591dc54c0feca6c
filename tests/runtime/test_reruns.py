"""A plain retry repeats no finished step, and no approval serves two runs."""

import time
from datetime import datetime

import pytest

from tests.rig import eventually
from tests.rig.api import Run, data


def rerun(run, action, **body):
    run.ended()
    return Run(run.api, run.do(action, **body)["workflow_run_id"])


def needs(run, action, **body):
    run.ended()
    response = run.post(f"/{action}", **body)
    assert response.status_code == 409, response.text
    return (response.json().get("details") or {}).get("needs")


def decide(run, verdict="approve"):
    (approval,) = eventually(run.approvals)
    data(run.api.post(f"/approvals/{approval['approval_key']}/{verdict}", json={}))
    return approval


@pytest.mark.parametrize("on_failure", ["except", "finally", "bug"])
def test_a_run_that_cannot_go_on_is_retried_only_from_the_start(api, notes, on_failure):
    run = api.start("order", path=notes.path, on_failure=on_failure)
    assert needs(run, "retry") == "from_start"
    assert notes.calls().count("charge") == 1
    rerun(run, "retry", from_start=True).ended()
    assert notes.calls().count("charge") == 2


def test_a_plain_retry_does_not_charge_again(api, notes, runtime):
    run = api.start("order", path=notes.path, on_failure=None)
    if runtime:
        assert needs(run, "retry") == "from_start"
    else:
        rerun(run, "retry").output()
        assert notes.calls() == ["charge", "ship", "ship"]


def test_a_step_that_was_cut_off_gets_no_new_key_by_a_plain_retry(api, notes):
    run = api.start("racing", path=notes.path)
    notes.wait_for("bill")
    run.signal("give_up")
    assert needs(run, "retry") == "from_start"


@pytest.mark.parametrize("patient", [True, False])
def test_a_retry_keeps_the_results_and_keys_of_siblings(api, notes, patient):
    run = api.start("side_by_side", path=notes.path, patient=patient)
    run.wait_event("step_failed", 2 if patient else 1)
    if not patient:
        run.ended()
    notes.release("bill")
    assert rerun(run, "retry").output() == ["ship", "insure", "bill"]
    keys = {tuple(line) for line in notes.lines() if line[0] != "interrupted"}
    assert sorted(what for what, _ in keys) == ["bill", "charge", "insure", "ship"]
    assert notes.calls().count("bill") == 1 or not patient


def test_a_fork_asks_again_for_what_an_approval_allowed(api, notes):
    run = api.start("signed_off", path=notes.path)
    first = decide(run)
    assert rerun(run, "fork", step_id="thank").output() == "paid"
    assert needs(run, "fork", step_id="pay") == "force"

    declined = rerun(run, "fork", step_id="pay", force=True)
    second = decide(declined, "reject")
    assert declined.output() == "declined"
    assert (second["title"], second["approval_data"]) == (first["title"], first["approval_data"])
    assert notes.calls() == ["quote", "pay", "thank", "file", "thank", "file"]

    for _ in range(2):  # and a fork of that fork
        run = rerun(run, "fork", step_id="pay", force=True)
        decide(run)
        assert run.output() == "paid"
    assert len({key for what, key in notes.lines() if what == "pay"}) == 3
    assert notes.calls().count("quote") == 1


def test_a_fork_asks_again_however_many_copies_ago_the_approval_was_given(api, notes):
    run = api.start("signed_off", path=notes.path, looks_up=True)
    decide(run)
    for step in "file", "thank":  # the second copy leaves out the first one's marker
        run = rerun(run, "fork", step_id=step)
    fork = rerun(run, "fork", step_id="look_up", force=True)
    decide(fork, "reject")
    assert (fork.output(), notes.calls().count("pay")) == ("declined", 1)


def test_a_fork_between_a_decision_and_its_step_asks_again(api, notes):
    run = api.start("signed_off", path=notes.path, looks_up=True)
    decide(run)
    run.output()
    for step in "pay", "look_up":
        fork = rerun(run, "fork", step_id=step, force=True)
        decide(fork, "reject")
        assert (fork.output(), notes.calls().count("pay")) == ("declined", 1)


def test_asking_again_keeps_the_steps_and_signals_in_between(api, notes):
    run = api.start("refunding", path=notes.path)
    decide(run)
    notes.wait_for("check")
    run.signal("funded")
    retry = rerun(run, "retry")
    decide(retry)
    assert rerun(retry, "fork", step_id="tell").output() == ["check", "transfer"]
    fork = retry
    for _ in range(2):
        fork = rerun(fork, "fork", step_id="refund", force=True)
        decide(fork)
        assert fork.output() == ["check", "transfer"]
    assert notes.calls() == ["check", *["transfer"] * 2, "tell", "tell", *["transfer", "tell"] * 2]

    declined = rerun(fork, "fork", step_id="refund", force=True)
    decide(declined, "reject")
    assert declined.output() == ["decline"]


def test_a_retry_asks_again_and_keeps_the_key(api, notes):
    run = api.start("signed_off", path=notes.path, fails=2)
    decide(run)
    for _ in range(2):
        run = rerun(run, "retry")
        decide(run)
    assert run.output() == "paid"
    assert notes.calls() == ["quote", "pay", "pay", "pay", "thank", "file"]
    fork = rerun(run, "fork", step_id="pay", force=True)
    decide(fork)
    fork.output()
    *retried, forked = (key for what, key in notes.lines() if what == "pay")
    assert len(set(retried)) == 1
    assert forked not in retried


def test_a_fork_does_not_use_an_operators_word_again(api, notes):
    run = api.start("doubtful", path=notes.path)
    run.wait_status("sleeping")
    run.do("steps/pay:1/resolve", outcome="retry")
    fork = rerun(run, "fork", step_id="pay:2", force=True)
    fork.wait_status("sleeping")
    fork.do("steps/pay:1/resolve", outcome="completed")
    fork.output()
    assert notes.calls() == ["pay", "pay"]


@pytest.mark.slow
def test_a_request_that_is_made_again_has_its_whole_time(api, notes):
    run = api.start("signed_off", path=notes.path, timeout=4)
    first = decide(run)
    eventually(lambda: time.time() > datetime.fromisoformat(first["expires_at"]).timestamp())
    fork = rerun(run, "fork", step_id="pay", force=True)
    assert decide(fork)["expires_at"] > first["expires_at"]
    assert fork.output() == "paid"
