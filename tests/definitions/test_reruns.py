"""Retries and forks of definitions."""

import pytest

from tests.definitions.test_rejections import ask, flow, operator, pay, task
from tests.rig import eventually
from tests.rig.bookings import Answer
from tests.runtime.test_reruns import decide, needs, rerun


def call(service, path, *after, **fields):
    return task("tools.http.request", f"{service.url}/{path}", after=after, **fields)


def fails_once(service, path):
    service.respond = lambda call: Answer(
        {}, 403 if paths(service).count(path) == 1 and call.path == f"/{path}" else 200
    )


def paths(service):
    return [call.path.strip("/") for call in service.calls]


def test_a_retry_does_not_go_on_after_a_hook_has_refunded(api, service):
    run = api.start(
        flow(
            charge=call(service, "charge"),
            ship=call(service, "403", "charge", on_failure_task_id="refund"),
            refund=call(service, "refund"),
        )
    )
    assert needs(run, "retry") == "from_start"
    assert paths(service) == ["charge", "403", "refund"]


def test_a_retry_keeps_a_call_that_was_left_to_finish(api, service):
    fails_once(service, "ship")
    slow = pay(result_key="billed") | {"kwargs": {"iterations": 1, "delay_seconds": 0.3}}
    retry = rerun(api.start(flow(ship=call(service, "ship"), bill=slow)), "retry")
    retry.output()
    assert retry.query("billed")["iterations_completed"] == 1
    assert [step["name"] for step in retry.payloads("step_started")].count("bill") == 1


def test_a_retry_sees_the_events_of_its_original(new_tenant, service):
    fails_once(service, "ship")
    definition = flow(
        e=operator("emit_event", event_name="packed", payload=1),
        ship=call(service, "ship", "e"),
        w=operator("wait_for_event", "ship", event_name="packed"),
    )
    assert rerun(new_tenant().start(definition), "retry").output() == 1


@pytest.mark.parametrize("parallel", [False, True])
def test_a_loops_retry_keeps_the_passes_that_finished(api, service, parallel):
    fails_once(service, "kim")
    gate = operator("wait_for_event", task_id="gate", event_name="go_{{item}}")
    loop = operator(
        "foreach",
        items=["jon", "kim"],
        parallel=parallel,
        loop_body=[gate, call(service, "{{item}}", "gate", task_id="pay")],
        retry_policy={"delay": 0},
    )
    run = api.start(flow(each=loop))
    run.signal("go_jon")
    eventually(lambda: [s for s in run.payloads("step_completed") if s["name"] == "pay"])
    run.signal("go_kim")
    run.signal("go_kim")
    assert len(run.output()) == 2
    assert paths(service) == ["jon", "kim", "kim"]


def test_a_definitions_approval_serves_one_payment(api, service):
    fails_once(service, "pay")
    run = api.start(flow(ask=ask(), pay=call(service, "pay", "ask")))
    decide(run)
    retry = rerun(run, "retry")
    eventually(retry.approvals)
    assert paths(service) == ["pay"]
    decide(retry)
    fork = rerun(retry, "fork", step_id="pay")
    decide(fork, "reject")
    assert fork.ended()["error"]["code"] == "approval_rejected"
    assert paths(service) == ["pay", "pay"]


def test_a_lookup_before_the_payment_is_kept_when_the_approval_is_asked_again(api, service):
    fails_once(service, "pay")
    run = api.start(
        flow(ask=ask(), rate=call(service, "rate", "ask"), pay=call(service, "pay", "rate"))
    )
    decide(run)
    retry = rerun(run, "retry")
    retry.output()  # the failed call goes on under its own key
    fork = rerun(retry, "fork", step_id="pay")
    decide(fork, "reject")
    assert needs(fork, "retry") == "from_start"
    assert paths(service) == ["rate", "pay", "pay"]


@pytest.mark.parametrize("is_early", [True, False])
def test_an_event_after_an_approval_is_kept_when_that_is_asked_again(new_tenant, service, is_early):
    api, funding = new_tenant(), flow(e=operator("emit_event", event_name="funded", payload=1))
    fails_once(service, "pay")
    if is_early:
        api.start(funding).output()
    wait = operator("wait_for_event", "ask", event_name="funded")
    run = api.start(flow(ask=ask(), w=wait, pay=call(service, "pay", "w")))
    decide(run)
    if not is_early:
        run.wait_event("wait_started", 2)
        api.start(funding)
    retry = rerun(run, "retry")
    decide(retry)
    fork = rerun(retry, "fork", step_id="pay")
    decide(fork)
    fork.output()
    assert paths(service) == ["pay"] * 3
