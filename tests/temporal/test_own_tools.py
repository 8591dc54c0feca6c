"""Temporal's command line and replayer, on our runs."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from highway_engine.runtimes.temporal.entity import Entity
from highway_engine.runtimes.temporal.runtime import data_converter
from highway_engine.store.store import Store
from tests.rig import eventually
from tests.rig.cluster import run_async
from tests.rig.model import Call
from tests.runtime.workflows import evolving

HELPER = {"name": "Scout", "agent": {"instructions": "You scout."}}


def status_in(temporal, run_id):
    status = temporal.workflow("describe", run_id)["workflowExecutionInfo"]["status"]
    return status.removeprefix("WORKFLOW_EXECUTION_STATUS_")


def scheduled(history):
    return [
        attributes["activityType"]["name"]
        for event in history["events"]
        if (attributes := event.get("activityTaskScheduledEventAttributes"))
    ]


def test_a_whole_chat_through_temporals_command_line(temporal, new_chat, model):
    def query(name):
        return temporal.workflow("query", chat.id, "--type", name)["queryResult"][0]

    model.script("Hello.", Call("Scout", {"task": "Oslo"}), "Cold.", "It is cold.", "A summary.")
    chat = new_chat(HELPER)

    temporal.workflow("signal", chat.id, "--name", "user_message", "--input", '{"message":"Hi"}')
    assert chat.turn(1) == "answered"
    assert query("get_history") == [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello."},
    ]
    ask = "--name", "user_message", "--input", '{"message":"Oslo?"}'
    answer = temporal.workflow("update execute", chat.id, *ask)["result"]
    assert answer["response"]["response"] == "It is cold."
    assert query("get_tool_data")["arguments"] == {"task": "Oslo"}
    temporal.workflow("signal", chat.id, "--name", "end_chat")

    assert chat.output()["summary"] == "A summary."
    assert temporal.workflow("result", chat.id)["result"]["output"]["summary"] == "A summary."
    assert query("get_summary") == "A summary."
    assert query("get_history") == chat.query("history")
    sent = [p["name"] for p in chat.payloads("signal_received", "update_received")]
    assert [name for name in sent if ":" not in name] == ["user_message"] * 2 + ["end_chat"]

    assert scheduled(temporal.workflow("show", chat.id)).count("model") == 3
    child = temporal.workflow("describe", chat.wait_event("child_started")["run_id"])
    assert child["workflowExecutionInfo"]["parentExecution"]["workflowId"] == chat.id


def test_updates_sent_through_temporal_are_answered_across_snapshots(temporal, api):
    def say(n):
        options = "--name", "say", "--input", str(n)
        return temporal.workflow("update execute", run.id, *options)["result"]["text"]

    run = api.start("chat", snapshot_every=1)
    run.wait_status("sleeping")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(say, range(8))) == list(range(8))
    run.signal("end")
    assert sorted(run.output()) == list(range(8))


def test_what_the_api_would_refuse_is_refused(temporal, api):
    run = api.start("asks")
    (approval,) = eventually(run.approvals)
    forged = "--name", f"$approval_resolved:{approval['approval_key']}", "--input", "{}"

    temporal.workflow("signal", run.id, *forged)
    update = temporal.cli("workflow", "update", "execute", "-w", run.id, *forged)
    query = temporal.cli("workflow", "query", "-w", run.id, "--type", "history")

    assert "the engine's own" in update.stdout + update.stderr
    assert "such as get_history" in query.stderr
    assert run.approvals() == [approval]
    assert run.events("signal_received", "update_received") == []


def test_cancelling_in_temporal_lets_the_run_clean_up(temporal, api, notes):
    run = api.start("tidy", path=notes.path)
    notes.wait_for("work")
    temporal.workflow("cancel", run.id)
    assert run.ended()["status"] == "cancelled"
    assert "clean_up" in notes.calls()
    eventually(lambda: status_in(temporal, run.id) == "CANCELED")


def test_a_forced_cancel_ends_the_workflow_too(temporal, api):
    run = api.start("stubborn")
    run.wait_status("sleeping")
    run.do("cancel", force=True)
    eventually(lambda: status_in(temporal, run.id) == "TERMINATED")


def test_a_terminated_workflow_is_reported_and_never_started_again(temporal, api):
    run = api.start("chat")
    run.update("say", "once")
    queue = temporal.workflow("describe", run.id)["workflowExecutionInfo"]["taskQueue"]
    temporal.workflow("terminate", run.id)

    run.signal("say", "lost?")
    assert run.wait_status("parked")["error"]["code"] == "workflow_lost"
    temporal.workflow("start", run.id, "--type", "chat", "--task-queue", queue)
    eventually(lambda: status_in(temporal, run.id) == "FAILED")

    assert len(run.events("step_started")) == 1
    assert run.do("cancel")["status"] == "cancelled"


def test_deleting_a_run_deletes_all_its_histories(temporal, api):
    def executions(run):
        listed = temporal.cli("workflow", "list", "--query", f"WorkflowId = '{run.id}'")
        return json.loads(listed.stdout)

    kept, run = api.start("identity"), api.start("chat", snapshot_every=1)
    run.update("say", "private")
    run.signal("end")
    run.ended()
    eventually(lambda: len(executions(run)) > 1)

    assert api.delete(run.path).is_success
    eventually(lambda: not executions(run), timeout=120)
    assert temporal.cli("workflow", "show", "--workflow-id", run.id).returncode != 0
    assert executions(kept)


def replay(server, run_id, history):
    async def check():
        async with Store.open(server.database_url, str) as store:
            replayer = Replayer(
                workflows=[Entity], data_converter=data_converter(store), debug_mode=True
            )
            await replayer.replay_workflow(WorkflowHistory.from_json(run_id, json.dumps(history)))

    run_async(check())


def test_the_replayer_accepts_a_recorded_chat(temporal, server, api, new_chat, model):
    book = {"name": "Book", "confirm": True, "python": "def run():\n    return 'T1'"}
    model.script(Call("Scout", {"task": "Oslo"}), "Cold.", Call("Book", {}), "Booked.", "Summary.")
    chat = new_chat(HELPER, book, approval_timeout_seconds=600)
    chat.say("Book Oslo. " + "Please. " * 2000)
    chat.approve()
    assert chat.turn(2) == "answered"
    chat.signal("end_chat")
    temporal.workflow("result", chat.id)

    history = temporal.workflow("show", chat.id)
    assert {"model", "Book", "summarise"} <= set(scheduled(history))
    replay(server, chat.id, history)


def test_the_replayer_refuses_code_that_has_changed(temporal, server, api, monkeypatch):
    run = api.start(evolving.__name__)
    run.wait_status("sleeping")
    history = temporal.workflow("show", run.id)

    monkeypatch.setenv("RELEASE", "patched")
    replay(server, run.id, history)
    monkeypatch.setenv("RELEASE", "careless")
    with pytest.raises(NondeterminismError, match="'old:1'"):
        replay(server, run.id, history)
