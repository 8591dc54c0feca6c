"""What needs a person, the figures behind the charts, and the one search box, over HTTP."""

import re
from datetime import datetime

import httpx2
import pytest

from highway_engine import Client
from highway_engine.core.access import Permission
from tests.agents.stage import definition
from tests.agents.test_sub_agents import BOOK, DELEGATE, agent
from tests.records.conftest import new_chat
from tests.records.test_finding import chat_about, listed
from tests.rig import eventually, free_port
from tests.rig.api import Api, Run, data
from tests.rig.bookings import Bookings
from tests.rig.model import Call
from tests.users.conftest import sign_in
from tests.web.stage import CASHIER

WORKFLOWS = ["tests.records.troubled"]


@pytest.fixture(scope="module")
def server(new_cluster, model_server):
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS, env=model_server.env() | {"HWE_ALLOW_HOSTS": "127.0.0.1"})
        yield cluster


def attention(api, **query):
    return data(api.get("/attention", params=query))


def counts(api):
    return {
        kind: group["count"] for kind, group in attention(api)["runs"].items() if group["count"]
    }


def ids(api, **query):
    return [run["workflow_run_id"] for run in listed(api, **query)]


def test_a_kill_in_an_unrepeatable_step_is_filtered_counted_and_linked_until_it_is_resolved(
    cluster,
):
    port = free_port()
    cluster.serve(worker=False)

    def metric():
        text = httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        return float(re.search(r"^hwe_unknown_outcomes (.*)", text, re.MULTILINE)[1])

    victim = cluster.worker(imports=WORKFLOWS)
    with cluster.api() as api, cluster.api("globex") as stranger:
        healthy, parent = api.start("idle"), api.start("checkout")
        (child_id,) = eventually(lambda: ids(api, parent_run_id=parent.id))
        child = Run(api, child_id)
        step_id = child.wait_event("step_started")["step_id"]
        assert counts(api) == {}
        victim.kill()
        cluster._start(["worker", "--monitor", str(port)], WORKFLOWS, None).wait_for("is ready")

        assert eventually(lambda: ids(api, attention="unknown_outcome")) == [child.id]
        assert (counts(api), metric(), counts(stranger)) == ({"unknown_outcome": 1}, 1, {})
        (step,) = parent.get()["unknown_outcomes"]
        assert step == child.get()["unknown_outcomes"][0]
        assert (step["workflow_run_id"], step["step_id"]) == (child.id, step_id)
        assert (step["step_name"], step["can_resolve"]) == ("wire", True)
        assert "unknown_outcomes" not in healthy.get()
        with Client(cluster.url, cluster.token()) as client:
            (found,) = client.runs(attention="unknown_outcome")
            assert found.unknown_outcomes[0].step_name == "wire"
            assert client.attention().runs["unknown_outcome"].count == 1
            assert sum(period.started for period in client.activity("day", 2)) == 3

        child.do(f"steps/{step_id}/resolve", outcome="completed", output="sent")
        assert (counts(api), metric()) == ({}, 0)
        assert parent.output() == "sent"


def test_only_a_final_unknown_outcome_of_an_open_run_counts(api):
    api.start("doubts_then_succeeds").output()
    quoting, in_doubt = api.start("quotes_the_code"), api.start("in_doubt")
    quoting.wait_event("step_failed")
    in_doubt.wait_event("step_failed")
    assert ids(api, attention="unknown_outcome") == [in_doubt.id]
    in_doubt.do("cancel")
    assert "unknown_outcomes" not in in_doubt.ended()
    assert counts(api) == {}


def test_a_fork_has_its_originals_doubt_only_if_that_was_not_resolved(api):
    run = api.start("in_doubt")
    step_id = run.wait_event("step_failed")["step_id"]
    run.do(f"steps/{step_id}/resolve", outcome="completed")
    run.output()
    fork = Run(api, run.do("fork", step_id="confirm")["new_run_id"])
    assert fork.payloads("step_failed")
    assert "unknown_outcomes" not in fork.get()


def test_a_failed_run_needs_a_person_for_a_day_or_until_it_is_retried(server, api):
    old, retried, failed = (api.start("broken") for _ in range(3))
    handled, parked = api.start("forgiving"), api.start("misspelt")
    for run in (old, retried, failed, handled):
        run.ended()
    parked.wait_status("parked")
    age = "update runs set {0} = {0} - interval '25 hours' where id = $1"
    server.sql(age.format("ended_at"), old.id)
    server.sql(age.format("created_at"), failed.id)
    retry = Run(api, retried.do("retry", from_start=True)["new_run_id"])
    retry.ended()
    assert ids(api, attention="failed") == [retry.id, failed.id]
    assert counts(api) == {"failed": 2, "parked": 1}
    assert len(attention(api, limit=1)["runs"]["failed"]["runs"]) == 1
    assert attention(api)["runs"]["parked"]["runs"][0]["error"]["message"]


def test_work_that_no_worker_takes_is_reported(server, api):
    idle = api.start("idle")
    idle.wait_status("sleeping")
    server.sql("insert into python_workflows (name) values ('retired') on conflict do nothing")
    orphan = api.start("retired")
    assert counts(api) == {}
    server.sql("update runs set due_at = now() - interval '1 minute' where id = $1", orphan.id)
    assert ids(api, attention="no_worker") == [orphan.id]


def test_the_run_of_the_last_worker_is_reported_once_that_has_died(cluster):
    cluster.serve(worker=False)
    worker = cluster.worker(imports=WORKFLOWS)
    with cluster.api() as api:
        idle, busy = api.start("idle"), api.start("pay")
        idle.wait_status("sleeping")
        busy.wait_event("step_started")
        worker.kill()
        cluster.sql("update workers set heartbeat_at = now() - interval '1 minute'")
        cluster.sql("update runs set updated_at = updated_at - interval '1 minute'")
        assert ids(api, attention="no_worker") == [busy.id]


def test_old_approvals_are_shown_only_to_a_token_that_may_see_them(server, tenant, api, model):
    model.script(Call("Pay", {"amount": 40}))
    run = api.start(CASHIER)
    run.update("user_message", {"message": "Pay"})
    assert attention(api)["old_approvals"] == {"count": 0, "approvals": []}
    assert attention(api, approval_age=0)["old_approvals"] == {
        "count": 1,
        "approvals": run.approvals(),
    }
    assert attention(api, approval_age=0, limit=0)["old_approvals"] == {"count": 1, "approvals": []}
    with Api(server.url, server.new_token(tenant, [Permission.VIEW_WORKFLOWS])) as viewer:
        assert attention(viewer, approval_age=0)["old_approvals"] is None
    run.do("cancel")
    assert attention(api, approval_age=0)["old_approvals"]["count"] == 0


def test_a_chat_says_who_has_it(api):
    chat = chat_about(api, "Let me talk to a person", "ada")
    chat.do("staff/take-over", name="Sam")
    assert [run["staff"] for run in listed(api, attention="with_staff")] == ["Sam"]
    assert sign_in(api, "ada").get("/workflows?attention=with_staff").status_code == 403
    chat.do("staff/give-back")
    assert ("staff" in chat.get(), counts(api)) == (False, {})


def test_a_chat_that_has_ended_is_with_nobody_though_its_run_goes_on(api):
    workflow = definition()
    wait = {"operator_type": "wait_for_event", "event_name": "never", "dependencies": ["chat"]}
    workflow["tasks"]["after"] = {"task_id": "after", **wait}
    chat = api.start(workflow)
    chat.do("staff/take-over")
    assert counts(api) == {"with_staff": 1}
    chat.signal("end_chat")
    chat.wait_event("chat_ended")
    assert (chat.get()["ended_at"], counts(api)) == (None, {})


def test_a_sub_agents_doubt_stays_with_the_chat_that_called_it(api, model):
    model.script(DELEGATE, BOOK, "I cannot tell.", "It may be booked.")
    with Bookings() as bookings:
        bookings.respond = lambda call: None
        chat = new_chat(api, None, agent("Flights", bookings.tool(confirm=False, repeatable=False)))
        chat.say("Book SK42")
    (step,) = chat.get()["unknown_outcomes"]
    assert (step["step_name"], step["can_resolve"]) == ("BookTicket", False)
    chat.do("cancel", force=True)
    assert counts(api) == {}


def test_one_box_finds_a_word_a_name_a_user_and_an_id(server, api):
    chat, job = chat_about(api, "My idle kettle", "ada"), api.start("doubts_then_succeeds")
    idle = api.start("idle")
    assert ids(api, search="Kettles") == ids(api, search="ada") == [chat.id]
    assert ids(api, search="THEN succ") == ids(api, search=job.id[:8].upper()) == [job.id]
    assert ids(api, search=f" {job.id} ") == [job.id]
    assert ids(api, search="idle") == [idle.id, chat.id]
    assert ids(api, search="idle", conversations=True) == ids(api, conversations=True) == [chat.id]
    assert ids(api, search="idle", workflow_name="idle") == [idle.id]
    assert ids(api, search="idle", page_size=1, page=2) == [chat.id]
    cursor = data(api.get("/workflows?search=idle&page_size=1"))["next_cursor"]
    assert ids(api, search="idle", cursor=cursor) == [chat.id]
    for text in ("%", "\0", "'", "\\", "f" * 40):
        assert ids(api, search=text) == []
    with server.api("stranger") as stranger:
        assert ids(stranger, search=job.id) == ids(stranger, search="idle") == []
    assert ids(sign_in(api, "bob"), search="ada") == ids(sign_in(api, "bob"), search=chat.id) == []


def test_activity_counts_runs_and_times_them(server, api):
    jobs, broken = [api.start("doubts_then_succeeds") for _ in range(3)], api.start("broken")
    for run in (*jobs, broken):
        run.ended()
    chat = new_chat(api)
    chat.say("Hello")
    assert ids(api, conversations=True)
    chat.say("Hello again")
    chat.signal("end_chat")
    chat.ended()
    move = """update runs set created_at = to_timestamp(0) + $2 * interval '1 s',
        ended_at = to_timestamp(0) + ($2 + $3) * interval '1 s' where id = $1"""
    start = datetime.fromisoformat(data(api.get("/activity?period=day"))["periods"][-5]["start"])
    for run, seconds in zip([*jobs, broken], (1, 2, 30, 86_400), strict=True):
        server.sql(move, run.id, start.timestamp(), seconds)

    periods = data(api.get("/activity?period=day&periods=7"))["periods"]
    busy = [period for period in periods if period["started"] or period["failed"]]
    assert [(period["started"], period["failed"]) for period in busy] == [(4, 0), (0, 1), (1, 0)]
    assert datetime.fromisoformat(busy[0]["start"]) == start
    assert busy[0]["run_time"] == {"median_seconds": 2, "p95_seconds": 30}
    asked, answered = (
        datetime.fromisoformat(e["timestamp"]) for e in chat.events("message_completed")[:2]
    )
    assert busy[2]["run_time"] is None
    assert busy[2]["first_reply"]["median_seconds"] == (answered - asked).total_seconds()
    assert api.get("/activity?periods=1000").status_code == 400
