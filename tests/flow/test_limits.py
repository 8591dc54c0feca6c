"""Limits on concurrency and rate, across two workers and on both runtimes."""

import pytest

from tests.flow.conftest import shortest_window
from tests.rig import eventually
from tests.rig.api import Api, Run, data


def limit_of(api, workflow, kind):
    limits = data(api.get("/queues"))["limits"]
    return next((x for x in limits if (x["workflow_name"], x["kind"]) == (workflow, kind)), None)


def test_a_key_has_its_slots_and_no_more(jobs):
    holders = [jobs.occupy("two_each", name) for name in "ab"]
    waiting = [jobs.start("two_each", f"w{n}") for n in range(10)]
    run = waiting[0].get()
    assert run["status"] == "pending"
    assert run["waiting_for"] == {
        "reason": "concurrency",
        "message": "It waits for a slot: runs of 'two_each' whose customer is "
        f"'{jobs.customer}' are limited to 2 at once.",
        "queue": "default",
        "workers": 2,
        "key": "customer",
        "key_value": jobs.customer,
        "until": None,
        "step_id": None,
    }
    assert "waiting_for" not in holders[0].get()
    limit = limit_of(jobs.api, "two_each", "concurrency")
    assert (limit["count"], limit["key"]) == (2, "customer")
    assert [(k["value"], k["running"], k["waiting"]) for k in limit["keys"]] == [
        (jobs.customer, 2, 10)
    ]
    jobs.release("a"), jobs.release("b")
    assert [run.output() for run in waiting] == [f"w{n}" for n in range(10)]
    assert jobs.most_at_once() == 2
    eventually(lambda: limit_of(jobs.api, "two_each", "concurrency") is None)


def test_other_keys_and_tenants_do_not_wait(jobs, server):
    jobs.occupy("one_each")
    blocked = jobs.start("one_each", "blocked")
    for customer in "other", "nul \0 and\nline " + "x" * 5000:
        assert jobs.start("one_each", "free", customer=customer).output() == "free"
    definition = {
        "name": "nap",
        "concurrency": {"count": 1, "key": "shop"},
        "variables": {"shop": 7},
        "tasks": {"t": {"operator_type": "wait_for_event", "event_name": "go"}},
    }
    first, same = jobs.api.start(definition), jobs.api.start("nap", shop="7")
    with server.api("globex") as globex:
        globex.start(definition).wait_status("sleeping")
        assert limit_of(globex, "one_each", "concurrency") is None
    first.wait_status("sleeping")
    same.signal("go")  # which is kept, and starts nothing
    jobs.api.start("nap", shop=8).wait_status("sleeping")
    assert same.get()["waiting_for"]["key_value"] == "7"
    assert (same.get()["status"], blocked.get()["status"]) == ("pending", "pending")
    first.signal("go"), jobs.release()
    same.output(), blocked.output()


def test_a_definition_cannot_lift_the_limit_of_python_that_has_its_name(jobs):
    jobs.occupy("shadowed")
    waiting = jobs.start("shadowed", "waiting")
    tasks = {"t": {"operator_type": "terminate"}}
    jobs.api.start({"name": "shadowed", "concurrency": {"count": 9}, "tasks": tasks}).output()
    assert waiting.get()["waiting_for"]["reason"] == "concurrency"
    jobs.release()
    assert (waiting.output(), jobs.most_at_once()) == ("waiting", 1)


def test_priority_goes_first_and_the_tenth_start_goes_to_the_oldest(jobs):
    jobs.occupy("one_each")
    runs = [jobs.start("one_each", "low", priority=-5), jobs.start("one_each", "normal")]
    runs += [jobs.start("one_each", f"high{n}", priority=1) for n in range(9)]
    runs += [jobs.start("one_each", "urgent", priority=100)]
    assert runs[-1].get()["priority"] == 100
    jobs.release()
    for run in runs:
        run.output()
    highs = [f"high{n}" for n in range(9)]
    assert jobs.begun() == ["holder", "urgent", *highs[:8], "low", highs[8], "normal"]


def test_a_rate_holds_in_every_window(jobs):
    runs = [jobs.start("paced", f"r{n}") for n in range(8)]
    for run in runs:
        run.output()
    assert shortest_window(runs, 3) >= 0.499


def test_both_limits_hold_together(jobs):
    runs = [jobs.start("both", f"r{n}", customer=f"c{n % 5}") for n in range(10)]
    for run in runs:
        run.output()
    assert shortest_window(runs, 4) >= 0.299


def test_a_run_that_waits_for_its_keys_rate_takes_no_shared_slot(jobs):
    jobs.start("hourly", "first").output()
    second = jobs.start("hourly", "second")
    assert jobs.start("hourly", "other", customer="other").output() == "other"
    waiting = eventually(lambda: (w := second.get()["waiting_for"])["until"] and w)
    assert waiting["reason"] == "rate"
    assert "1 in 3600 s" in waiting["message"]


def test_a_waiting_run_can_be_paused_resumed_cancelled_and_deleted(jobs):
    holder = jobs.occupy("one_each")
    paused, dropped, cancelled, last = (jobs.start("one_each", name) for name in "pdcl")
    paused.do("pause"), dropped.do("pause"), dropped.do("cancel", reason="no need")
    assert cancelled.do("cancel")["status"] == "cancelled"
    data(jobs.api.delete(cancelled.path))
    assert dropped.ended()["status"] == "cancelled"
    assert dropped.payloads("workflow_cancelled")[0]["reason"] == "no need"
    holder.do("cancel", force=True)
    data(jobs.api.delete(holder.path))
    assert last.output() == "l"

    jobs.occupy("one_each", "again")
    paused.do("resume")
    assert paused.wait_status("pending")["waiting_for"]["reason"] == "concurrency"
    jobs.release("again")
    paused.output()
    assert jobs.begun() == ["holder", "l", "again", "p"]


def test_children_wait_their_turn(jobs):
    parent = jobs.api.start("fan_out", path=jobs.path, customer=jobs.customer, count=8)
    assert parent.output() == [f"c{n}" for n in range(8)]
    assert jobs.most_at_once() <= 2


def test_a_child_that_its_ancestors_would_block_for_ever_is_refused(jobs):
    assert jobs.api.start("recursive", customer="fits", depth=1).output() == 0
    error = jobs.api.start("recursive", customer="deep", depth=2).ended()["error"]
    assert "ancestors hold every slot" in error["message"]


def test_a_retry_waits_and_keeps_its_priority(jobs):
    failed = jobs.start("one_each", "failing", priority=7)
    assert failed.ended()["status"] == "failed"
    jobs.occupy("one_each")
    retry = Run(jobs.api, failed.do("retry", from_start=True)["new_run_id"])
    assert (retry.get()["waiting_for"]["reason"], retry.get()["priority"]) == ("concurrency", 7)
    jobs.release("mended"), jobs.release()
    assert retry.output() == "failing"
    assert jobs.most_at_once() == 1


def test_a_fork_waits_for_a_slot(jobs):
    original = jobs.start("one_each", "original")
    original.output()
    jobs.occupy("one_each")
    fork = Run(jobs.api, original.do("fork", step_id="work")["new_run_id"])
    assert fork.get()["waiting_for"]["reason"] == "concurrency"
    jobs.release()
    assert (fork.output(), jobs.most_at_once()) == ("original", 1)


def test_a_schedules_runs_wait(jobs, server):
    jobs.occupy("one_each")
    client = server.client()
    inputs = {"path": jobs.path, "name": "timed", "customer": jobs.customer}
    client.schedule("timed", "one_each", "@every 1s", inputs)
    run = Run(jobs.api, eventually(lambda: client.schedule_history("timed"))[0]["workflow_run_id"])
    client.delete_schedule("timed")
    assert run.get()["waiting_for"]["reason"] == "concurrency"
    jobs.release()
    assert (run.output(), jobs.most_at_once()) == ("timed", 1)


def test_a_user_has_one_chat_and_cannot_jump_the_line_or_read_the_context(jobs, server):
    grant = {"workflows": ["one_chat_each", "by_plan"], "context": {"plan": "secret"}}
    with Api(server.url, data(jobs.api.post("/users/ada/tokens", json=grant))["token"]) as ada:
        first = ada.start("one_chat_each")
        first.wait_status("sleeping")
        second = ada.start("one_chat_each", **{"run.user_id": "bob"})
        assert second.get()["waiting_for"]["reason"] == "concurrency"
        pushy = ada.post("/workflows", json={"workflow_name": "one_chat_each", "priority": 9})
        assert (pushy.status_code, ada.get("/queues").status_code) == (403, 403)
        Run(jobs.api, first.id).do("cancel")
        second.wait_status("sleeping")

        jobs.occupy("by_plan", context={"plan": "secret"})
        run = ada.start("by_plan", path=jobs.path, name="mine")
        assert "secret" not in str(run.get())
        assert Run(jobs.api, run.id).get()["waiting_for"]["key_value"] == "secret"
        jobs.release()


def test_a_burst_runs_once_with_its_last_inputs(jobs):
    definition = {
        "name": "reindex",
        "debounce": {"seconds": 3600, "key": "page"},
        "tasks": {"t": {"operator_type": "terminate", "result": "{{inputs.n}}"}},
    }
    old = [jobs.api.start(definition, page="a", n=n) for n in range(3)]
    assert old[-1].get()["waiting_for"]["reason"] == "debounce"
    last = jobs.api.start(definition | {"debounce": {"seconds": 0.1, "key": "page"}}, page="a", n=9)
    assert last.ended()["status"] == "completed"
    assert [run.ended()["status"] for run in old] == ["cancelled"] * 3
    assert last.id in old[-1].payloads("workflow_cancelled")[0]["reason"]


def test_only_temporal_refuses_a_queue_or_a_priority_with_no_limit(jobs, server, runtime):
    schedule = {"workflow_name": "plain", "schedule_cron": "@yearly", "queue": "gpu"}
    responses = [
        jobs.submit("on_gpu", "queued"),
        jobs.submit("plain", "urgent", priority=1),
        jobs.api.post("/schedules", json=schedule),
    ]
    if not runtime:
        assert [response.status_code for response in responses] == [201] * 3
        return
    assert [(each.status_code, "Temporal" in each.text) for each in responses] == [(400, True)] * 3
    assert "Temporal" in jobs.api.start("gpu_parent", path=jobs.path).ended()["error"]["message"]
    assert "needs the native runtime" in server.hwe("worker", "--queue", "gpu").stderr


@pytest.mark.parametrize("priority", [101, -101, 1.5, "high", True])
def test_a_wrong_priority_is_refused(jobs, priority):
    response = jobs.submit("one_each", "never", priority=priority)
    assert response.status_code == 400
    assert "priority" in response.text
