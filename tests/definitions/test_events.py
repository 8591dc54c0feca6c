from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.definitions.building import document, error_of, flow, give, start
from tests.rig import eventually
from tests.rig.api import Run, data


@pytest.mark.parametrize(
    "wait_for", ["PT0.05S", "duration:0.05", "{{pause}}", "2020-01-01T00:00:00"]
)
def test_short_waits_end(api, wait_for):
    definition = document(give(flow().wait("w", "x"), "after", "woke"))
    definition["tasks"]["w"]["wait_for"] = wait_for
    assert api.start(definition, pause=0.05).output() == "woke"


def test_a_long_wait_is_a_timer_with_its_tasks_name(api):
    run = start(api, flow().wait("nap", timedelta(days=400, hours=2)))
    assert run.wait_status("sleeping")["current_step"] == "nap"
    left = datetime.fromisoformat(run.wait_event("wait_started")["deadline"]) - datetime.now(UTC)
    assert timedelta(days=400, hours=1) < left <= timedelta(days=400, hours=2)


def test_signals_queue_and_each_is_taken_once(api):
    def body(b):
        return give(b.wait_for_event("w", "say", result_key="e"), "out", "{{e.k}}{{e.payload.k}}")

    run = start(api, flow().foreach("each", "[1, 2, 3]", body))
    run.signal("say", {"k": "a"})
    assert run.update("say", {"k": "b"}) == {"status": "success"}
    run.signal("say", {"k": "c"})
    assert run.output() == ["aa", "bb", "cc"]


def test_a_timeout_fails_the_wait_and_fires_its_hook(api):
    b = flow().wait_for_event("w", "never", timeout_seconds=0).on_failure("hook")
    run = start(api, give(b, "hook", "{{error_message}}"))
    assert error_of(run)["code"] == "event_timeout"
    assert run.query("hook_value") == "No event named 'never' came within 0 s."


def test_an_event_wakes_every_branch_and_none_of_a_later_run(new_tenant):
    api = new_tenant()
    branches = dict.fromkeys("ab", lambda b: b.wait_for_event("w", "ready"))
    branches["c"] = lambda b: b.wait_for_event("g", "go").emit_event(
        "e", "ready", payload={"n": "{{n}}"}
    )
    for n in (1, 2):
        run = start(api, flow().parallel_with_join("p", branches), n=n)
        run.wait_status("sleeping")
        run.signal("go")
        assert run.output()["a"] == run.output()["b"] == {"n": n}


def test_events_cross_runs_but_not_tenants(new_tenant):
    api, other = new_tenant(), new_tenant()
    waiter = flow().wait_for_event("w", "paid_{{order}}")
    early, stranger = start(api, waiter, order=7), start(other, waiter, order=7)
    early.wait_status("sleeping")
    stranger.wait_status("sleeping")
    start(api, flow().emit_event("e", "paid_7", payload={"sum": 5})).output()
    assert early.output() == {"sum": 5}
    stranger.signal("paid_7", "its own")
    assert stranger.output() == "its own"


SHIP = flow().wait_for_event("w", "paid")


def pay(api, number):
    start(api, flow().emit_event("e", "paid", payload={"n": number})).output()


def still_waits(run):
    run.wait_status("sleeping")
    run.signal("paid", "its own")
    return run.output() == "its own"


def test_each_earlier_event_goes_to_one_run(new_tenant):
    api = new_tenant()
    pay(api, 1)
    pay(api, 2)
    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda _: start(api, SHIP), range(6)))
    eventually(lambda: all(run.get()["status"] in ("sleeping", "completed") for run in runs))
    takers = [run for run in runs if run.get()["status"] == "completed"]
    assert sorted(run.output()["n"] for run in takers) == [1, 2]


def test_an_event_stays_taken_when_its_taker_is_deleted(new_tenant):
    api = new_tenant()
    pay(api, 1)

    def submit():  # under one key, so both runs have one id
        body, key = {"workflow_definition": document(SHIP)}, {"X-Idempotency-Key": "order-1"}
        return Run(api, data(api.post("/workflows", json=body, headers=key))["workflow_run_id"])

    taker = submit()
    assert taker.output() == {"n": 1}
    data(api.delete(taker.path))
    assert still_waits(submit())


def test_a_waiting_run_has_taken_an_event_before_it_wakes(new_tenant):
    api = new_tenant()
    first = start(api, SHIP)
    first.wait_status("sleeping")
    first.do("pause")
    pay(api, 1)
    assert still_waits(start(api, SHIP))
    first.do("resume")
    assert first.output() == {"n": 1}


def test_a_run_that_has_stopped_waiting_takes_nothing(new_tenant):
    api = new_tenant()
    served = start(api, flow().wait_for_event("w", "paid").wait_for_event("end", "end"))
    served.update("paid")
    pay(api, 1)
    branches = dict.fromkeys("ab", lambda b: b.wait_for_event("w", "paid"))
    later = start(api, flow().parallel_with_join("p", branches))
    assert later.output() == {"a": {"n": 1}, "b": {"n": 1}}


def test_a_loop_sees_each_emitted_event_once_and_in_order(new_tenant):
    api, numbers = new_tenant(), list(range(20))
    listener = start(
        api, flow().foreach("each", "{{ns}}", lambda b: b.wait_for_event("w", "tick")), ns=numbers
    )
    emitting = flow().foreach(
        "each", "{{ns}}", lambda b: b.emit_event("e", "tick", payload={"n": "{{item}}"})
    )
    start(api, emitting, ns=numbers)
    assert listener.output() == [{"n": n} for n in numbers]


def test_a_template_cannot_name_one_of_the_engines_events(api):
    assert (
        "engine's own"
        in error_of(start(api, flow().wait_for_event("w", "{{n}}"), n="$x"))["message"]
    )
    forged = start(api, flow().emit_event("e", "{{n}}"), n="workflow_completed")
    assert "engine's event types" in error_of(forged)["message"]
