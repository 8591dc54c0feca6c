"""Short steps, and what a turn costs."""

import json
import re
from base64 import b64decode

import pytest
from temporalio.exceptions import ApplicationError

from highway_engine.core.events import LogEvent
from highway_engine.core.runs import Status
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.recorder import Recorder
from highway_engine.store.store import Store
from tests.rig import eventually
from tests.rig.cluster import run_async
from tests.rig.model import Call
from tests.temporal.conftest import WORKFLOWS
from tests.temporal.test_own_tools import replay, scheduled
from tests.temporal.workflows import remarked

PATIENT = [*WORKFLOWS, "tests.temporal.patient"]
SOON_LOST = {"HWE_TEMPORAL_HEARTBEAT_TIMEOUT": "2"}


def test_a_step_costs_one_commit_and_a_short_one_no_activity(temporal, cluster):
    cluster.serve(imports=PATIENT)
    for short, activities in [(False, ["echo"] * 3), (True, [])]:
        run = cluster.api().start("relays", short=short)
        run.wait_status("sleeping")
        assert run.update("say", "hello") == "hello"

        commits = "select distinct xmin::text from events where run_id = $1 and seq > 2"
        assert len(cluster.sql(commits, run.id)) == 5, "the message, each step and the reply"
        assert scheduled(temporal.workflow("show", run.id)) == activities


def marked(temporal, run):
    """The names that the run's history has as short."""
    history = json.dumps(temporal.workflow("show", run.id))
    payloads = b"".join(map(b64decode, re.findall(r'"data": "(.*?)"', history)))
    return set(re.findall(r'"\$short:(.+?)"', payloads.decode(errors="replace")))


def test_tools_and_tasks_can_be_marked(temporal, api, new_chat, model):
    def task(function, **fields):
        return {
            "operator_type": "task",
            "function": "tools.python.run",
            "args": [function],
        } | fields

    model.script(Call("Quick", {}), Call("Plain", {}), "Done.")
    chat = new_chat({"name": "Quick", "function": "quick"}, {"name": "Plain", "function": "plain"})
    assert chat.say("Go") == "Done."
    eventually(lambda: marked(temporal, chat) == {"Quick"})

    tasks = {"a": task("quick"), "b": task("plain", short=True), "c": task("plain")}
    tasks["b"]["dependencies"], tasks["c"]["dependencies"] = ["a"], ["b"]
    run = api.start({"name": "marked", "tasks": tasks})
    temporal.workflow("result", run.ended()["workflow_run_id"])
    assert marked(temporal, run) == {"a", "b"}


def test_a_short_step_that_is_slow_runs_once_and_can_be_stopped(temporal, api, notes):
    finished, stopped = (api.start("dawdles", path=notes.path) for _ in range(2))
    for run in finished, stopped:
        eventually(lambda run=run: scheduled(temporal.workflow("show", run.id)) == ["work"])

    stopped.do("cancel")
    assert stopped.ended()["status"] == "cancelled"
    notes.release("work")
    assert finished.output() == "work"
    assert notes.calls() == ["work", "work", "interrupted"]


def test_endless_short_steps_can_be_paused_and_cancelled(api):
    run = api.start("spins")
    run.wait_event("step_completed", 3)
    run.do("pause")
    (paused,) = run.events("workflow_paused")
    run.do("cancel")

    assert run.ended()["status"] == "cancelled"
    (asked,) = run.events("cancel_requested")
    assert not [e for e in run.events("step_started") if paused["seq"] < e["seq"] < asked["seq"]]


def test_a_child_starts_only_once_temporal_has_stored_the_decision(temporal, api):
    run = api.start("delegates")
    assert run.output() == 1
    assert scheduled(temporal.workflow("show", run.id))[0] == "hurries"


def test_a_deploy_may_add_or_remove_the_mark(temporal, server, api, monkeypatch):
    run = api.start(remarked.__name__)
    eventually(lambda: scheduled(temporal.workflow("show", run.id))[-1:] == ["two"])
    monkeypatch.setenv("RELEASE", "next")
    replay(server, run.id, temporal.workflow("show", run.id))


@pytest.fixture
def cut_off(cluster, notes):
    """A run whose worker has died after short steps of which Temporal knows nothing."""
    cluster.serve(worker=False)
    worker = cluster.worker(imports=PATIENT)
    run = cluster.api().start("pays_in_time", path=notes.path)
    run.wait_status("sleeping")
    run.signal("go")
    assert worker.popen.wait() == 9
    return run


def test_a_lost_task_decides_as_before_whatever_has_arrived_since(cluster, cut_off, notes):
    cut_off.signal("abort")
    cluster.worker(imports=PATIENT)

    assert [cut_off.output()] == cut_off.wait_event("step_started")["input"]
    assert notes.calls() == ["pay", "crash", "crash"]
    assert cut_off.payloads("deciding") == [False]
    assert [step["name"] for step in cut_off.payloads("step_completed")] == ["time", "pay", "crash"]
    assert len(cut_off.events("wait_completed")) == 2


def test_new_code_that_takes_over_a_lost_task_loses_no_event(cluster, cut_off):
    cluster.worker(imports=PATIENT, env={"RELEASE": "next"})

    assert cut_off.output() == "skipped"
    assert len(cut_off.events("wait_completed")) == 1
    assert cut_off.payloads("step_completed")[-1]["name"] == "skip"


def test_new_code_does_not_repeat_an_unrepeatable_short_step(cluster, notes):
    cluster.serve(worker=False)
    worker = cluster.worker(imports=PATIENT, env=SOON_LOST)
    run = cluster.api().start("pays_either_way", path=notes.path)
    assert worker.popen.wait() == 9
    cluster.worker(imports=PATIENT, env={"RELEASE": "next"})

    run.output()
    assert notes.calls() == ["card", "crash", "crash"]


def test_a_write_that_outlasts_its_task_survives_its_worker(temporal, cluster):
    cluster.serve(worker=False)
    cluster.sql(
        "create function refuse() returns trigger language plpgsql"
        " as $$ begin raise cannot_connect_now; end $$"
    )
    cluster.sql(
        "create trigger outage before insert on events for each row"
        " when (new.type = 'workflow_completed') execute function refuse()"
    )
    worker = cluster.worker(imports=PATIENT, env=SOON_LOST)
    run = cluster.api().start("hurries")
    run.wait_event("step_started")
    eventually(lambda: "WORKFLOW_TASK_COMPLETED" in json.dumps(temporal.workflow("show", run.id)))
    worker.kill()
    cluster.sql("drop trigger outage on events")
    cluster.worker(imports=WORKFLOWS)

    assert run.output() == 1


def test_a_stalled_task_writes_no_more_once_it_is_run_again(cluster):
    cluster.serve(worker=False)
    cluster.worker(imports=WORKFLOWS).stop()
    run = cluster.api().start("hurries")
    ((tenant_id,),) = cluster.sql("select tenant_id from runs")

    async def race():
        async with Store.open(cluster.database_url, str) as store:
            info, recorder = (await store.runs.get(tenant_id, run.id)).info, Recorder(store, "w")

            async def write(number, *, task, is_local=True):
                event = wire.WireEvent.of(LogEvent("tick", b"%d" % task, store.clock.now()))
                batch = wire.EventBatch(number, [], [event], 0, wire.StatusUpdate(Status.RUNNING))
                await recorder.record(wire.WriteRequest(info, [batch], [], number, is_local, task))

            await write(1, task=3)
            await recorder.record(wire.WriteRequest(info, [], is_local=True, task=6))
            for number in 1, 2:
                with pytest.raises(ApplicationError, match="superseded"):
                    await write(number, task=3)
            await write(2, task=4, is_local=False)
            await write(3, task=6)

    run_async(race())
    assert run.payloads("tick") == [3, 4, 6]
