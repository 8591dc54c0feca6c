from datetime import UTC, datetime, timedelta

import pytest

from tests.definitions.building import document, error_of, flow, give, start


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
    assert early.output() == start(api, waiter, order=7).output() == {"sum": 5}
    stranger.signal("paid_7", "its own")
    assert stranger.output() == "its own"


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
