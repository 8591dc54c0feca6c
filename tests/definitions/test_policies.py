from datetime import datetime, timedelta

import psutil
import pytest
from highway_dsl import CircuitBreakerPolicy, RetryPolicy, TimeoutPolicy

from tests.definitions.building import document, error_of, flow, give, ran, start, steps, work
from tests.rig import eventually
from tests.rig.bookings import Answer

HTTP = "tools.http.request"
SOON = timedelta(milliseconds=20)


def test_no_policy_means_one_attempt(api, service):
    error_of(start(api, flow().task("t", HTTP, args=[f"{service.url}/503"])))
    assert service.count == 1


def test_retries_back_off_and_keep_their_idempotency_key(api, service):
    run = start(api, flow().task("t", HTTP, args=[f"{service.url}/503"]).retry(2, SOON, 5))
    error_of(run)
    assert (service.count, len(set(service.keys))) == (3, 1)
    pauses = [
        datetime.fromisoformat(e["payload"]["retry_at"]) - datetime.fromisoformat(e["timestamp"])
        for e in run.events("step_failed")[:2]
    ]
    assert [pause.total_seconds() for pause in pauses] == pytest.approx([0.02, 0.1], abs=0.015)


@pytest.mark.parametrize(
    ("function", "argument"),
    [(HTTP, "{{url}}/404"), ("tools.shell.run", "exit 3"), ("tools.code.exec", "1 / 0")],
)
def test_a_policy_retries_a_tools_own_failure(api, service, function, argument):
    run = start(api, flow().task("t", function, args=[argument]).retry(2, SOON), url=service.url)
    error_of(run)
    assert [failure["attempt"] for failure in run.payloads("step_failed")] == [1, 2, 3]


def test_the_default_policy_and_the_drivers_dialect(api, service):
    b = flow().task("t", HTTP, args=[f"{service.url}/503"])
    definition = document(b.set_default_retry_policy(RetryPolicy(max_retries=1, delay=SOON)))
    error_of(api.start(definition))
    assert service.count == 2
    definition["tasks"]["t"]["retry_policy"] = {"max_attempts": 3, "initial_interval_seconds": 0}
    error_of(api.start(definition))
    assert service.count == 2 + 3


def test_a_timeout_is_a_failure_that_is_retried(api, service):
    service.hang()
    run = start(api, flow().task("t", HTTP, args=[service.url]).timeout(SOON).retry(1, SOON))
    assert error_of(run)["code"] == "step_timeout"
    assert len(run.payloads("step_failed")) == 2


@pytest.mark.parametrize("kill", [True, False])
def test_kill_on_timeout(api, tmp_path, kill):
    gate, done = tmp_path / "gate", tmp_path / "done"
    command = f"echo $$ > {tmp_path}/pid; until [ -e {gate} ]; do sleep 0.02; done; touch {done}"
    b = flow().task("t", "tools.shell.run", args=[command]).timeout(timedelta(seconds=0.3), kill)
    assert error_of(start(api, b))["code"] == "step_timeout"
    if kill:
        pid = tmp_path / "pid"
        eventually(lambda: not pid.exists() or not psutil.pid_exists(int(pid.read_text())))
    else:
        gate.touch()
        eventually(done.exists)


def test_any_operator_can_be_timed_and_retried(api):
    policies = {
        "timeout_policy": TimeoutPolicy(timeout=SOON),
        "retry_policy": RetryPolicy(max_retries=2, delay=SOON),
    }

    def body(b):
        return b.task("note", "tools.variables.append", args=["tries", 1]).wait(
            "w", timedelta(hours=1)
        )

    run = start(api, flow().foreach("each", "[1]", body, **policies))
    assert (error_of(run)["code"], run.query("tries")) == ("timeout", [1, 1, 1])


@pytest.mark.parametrize(("action", "status"), [("fail", "failed"), ("cancel", "cancelled")])
def test_the_runs_deadline(api, action, status):
    definition = document(flow(deadline_action=action).wait_for_event("w", "never"))
    assert api.start(definition | {"deadline_seconds": 0.05}).ended()["status"] == status


def test_an_http_error_is_a_result_only_if_a_condition_reads_the_status(api, service):
    b = flow().task("t", HTTP, args=[f"{service.url}/404"], result_key="r")
    error_of(start(api, give(b, "log", "got {{r.status_code}}")))
    b.condition("c", "{{r.status_code}} == 404", steps("absent"), steps("present"))
    assert ran(start(api, b)) == ["t", "absent"]


def test_an_idempotency_key_makes_runs_share_one_call(new_tenant, service):
    api = new_tenant()
    b = flow().task(
        "t", HTTP, args=[service.url], json_data={"by": "{{by}}"}, idempotency_key="order-{{n}}"
    )
    service.hang()
    first = start(api, b, n=1, by="first")
    service.wait_for_calls(1)
    second = start(api, b, n=1, by="second")
    second.wait_status("sleeping")
    service.release()
    assert first.output()["response"] == second.output()["response"] == {"by": "first"}
    assert start(api, b, n=2, by="other key").output()["response"] == {"by": "other key"}
    assert start(new_tenant(), b, n=1, by="other tenant").output()["response"] == {
        "by": "other tenant"
    }
    assert service.count == 3


def test_a_failure_frees_the_idempotency_key(api, service):
    b = flow("frees").task("t", HTTP, args=[service.url + "/{{status}}"], idempotency_key="k")
    error_of(start(api, b, status=500))
    assert start(api, b, status=200).output()["status_code"] == 200


def test_a_circuit_breaker_opens_across_runs_and_closes_again(
    new_tenant, replaying_engine, service
):
    api = new_tenant()
    policy = CircuitBreakerPolicy(
        failure_threshold=2, success_threshold=2, isolation_duration=timedelta(hours=1)
    )
    b = flow().task("t", HTTP, args=[service.url + "/{{status}}"], circuit_breaker_policy=policy)

    def outcomes(*statuses):
        errors = [start(api, b, status=status).ended()["error"] for status in statuses]
        return ["ok" if not e else "open" if e["code"] == "circuit_open" else "bad" for e in errors]

    def an_hour_passes():
        replaying_engine.sql("update breakers set open_until = now() where open_until is not null")

    assert outcomes(500, 200, 500, 500, 200) == ["bad", "ok", "bad", "bad", "open"]
    assert service.count == 4
    an_hour_passes()
    assert outcomes(200, 500, 200) == ["ok", "bad", "open"]
    an_hour_passes()
    assert outcomes(200, 200, 500, 200) == ["ok", "ok", "bad", "ok"]


def test_a_breaker_counts_only_the_errors_that_it_is_told_to(new_tenant, service):
    api = new_tenant()
    service.respond = lambda call: Answer({}, 500)
    for names in ({"catch_exceptions": ["StepTimeout"]}, {"ignore_exceptions": ["Exception"]}):
        policy = CircuitBreakerPolicy(failure_threshold=1, **names)
        error_of(
            start(
                api,
                flow()
                .task("t", HTTP, args=[service.url], circuit_breaker_policy=policy)
                .retry(1, SOON),
            )
        )
    assert service.count == 4


@pytest.mark.parametrize(
    ("check", "value", "good", "bad"),
    [
        ("exists", None, {"x": None}, {}),
        ("not_null", None, {"x": 0}, {"x": None}),
        ("equals", "{{y}}", {"x": 1, "y": 1}, {"x": 2, "y": 1}),
        ("not_equals", "a", {"x": "b"}, {}),
        ("in_range", [1, 3], {"x": 3}, {"x": "many"}),
        ("matches_regex", r"^(a+)+\d$", {"x": "aa1"}, {"x": "a" * 100}),
        ("type_check", "int", {"x": 1}, {"x": True}),
        ("in_set", ["a", 2], {"x": 2}, {"x": "c"}),
    ],
)
def test_preconditions(api, check, value, good, bad):
    b = work(flow(), "t").precondition("{{x}}", check, value, "Bad x.")
    assert ran(start(api, b, **good)) == ["t"]
    refused = start(api, b, **bad)
    assert (ran(refused), error_of(refused)["code"]) == ([], "precondition_failed")
    assert "Bad x." in error_of(refused)["message"]


def test_a_postcondition_fails_the_task_that_ran(api):
    b = work(flow(), "t", result_key="r").postcondition("{{r.total_iterations}}", "equals", 5)
    run = start(api, work(b, "never"))
    assert (ran(run), error_of(run)["code"]) == (["t"], "postcondition_failed")
