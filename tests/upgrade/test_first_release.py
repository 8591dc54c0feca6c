"""Runs that 0.1.0 stored replay as they were recorded, and the new rules hold from there."""

import hashlib
import json
import re
import subprocess
import sys
from base64 import b64decode
from contextlib import ExitStack, closing
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from highway_engine.runtimes.temporal.entity import Entity
from highway_engine.runtimes.temporal.runtime import data_converter
from highway_engine.store.store import Store
from tests.agents.stage import Chat
from tests.rig.api import Api, data
from tests.rig.bookings import Bookings
from tests.rig.cluster import Cluster, run_async
from tests.rig.model import ModelServer
from tests.rig.temporal import TemporalServer
from tests.upgrade.first_release import PACED
from tests.upgrade.make_first_release import WORKFLOWS, fixture_path, settings_for

TEMPORAL = pytest.param("temporal", marks=pytest.mark.slow)
PATCHES = {"count-unfinished-calls", "metered-pauses", "output-of-any-chat", "reserved-reports"}


def restore(runtime, database_url, folder):
    cluster = Cluster(database_url, folder)
    for command in (["restore", fixture_path(runtime)], ["release"]):
        hwe = [sys.executable, "-m", "highway_engine", *command]
        subprocess.run(hwe, env=cluster.env, check=True)
    return cluster


@pytest.fixture(scope="module", params=["native", TEMPORAL])
def upgraded(request, new_database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded")
    with ExitStack() as stack, ZipFile(fixture_path(request.param)) as archive:
        cluster = restore(request.param, new_database("template0"), folder)
        model, bookings = stack.enter_context(ModelServer()), stack.enter_context(Bookings())
        model.respond = lambda request: "Done."
        if request.param == "temporal":
            archive.extract("temporal.db", folder)
            cluster.env |= stack.enter_context(TemporalServer(folder, durable=True)).env
        stack.enter_context(closing(cluster))
        cluster.serve(imports=WORKFLOWS, env=settings_for(model, bookings))
        api = stack.enter_context(cluster.api())
        runs = {label: Chat(api, id) for label, id in json.loads(archive.read("runs.json")).items()}
        yield SimpleNamespace(cluster=cluster, model=model, bookings=bookings, **runs)


def finish(run):
    run.signal("finish")
    return run.output()


def completed(run, name):
    return [step["output"] for step in run.payloads("step_completed") if step["name"] == name]


def test_payments_whose_inputs_differ_on_replay_keep_their_results(upgraded):
    paid = completed(upgraded.payroll, "pay")
    assert finish(upgraded.payroll) == ["approved", *paid, "last"]
    assert len(paid) == 2


def test_an_open_approval_can_be_decided(upgraded):
    upgraded.sign_off.approve()
    assert upgraded.sign_off.output() == "approved"


def test_a_clean_up_goes_on(upgraded):
    upgraded.seat.signal("finish")
    assert upgraded.seat.ended()["status"] == "cancelled"
    started = [step["name"] for step in upgraded.seat.payloads("step_started")]
    assert started == ["hold", "release", "notify"]


def test_a_run_that_cancelled_its_own_step_goes_on(upgraded):
    assert finish(upgraded.race) == ["plan B", "plan C"]


@pytest.mark.parametrize("label", ["rejected", "joined", "announcement"])
def test_a_definition_is_not_failed_for_what_it_has_passed(upgraded, label):
    assert finish(getattr(upgraded, label)) == "finished"


@pytest.mark.parametrize("label", PACED)
def test_a_definition_pauses_where_it_did(upgraded, label):
    def history(run):
        assert finish(run) == "finished"
        events = run.payloads("step_started", "patch_applied")
        return [event["name"] for event in events]

    stored = getattr(upgraded, label)
    before = history(stored)
    assert before == history(stored.api.start(PACED[label]))
    assert "metered-pauses" in before
    assert before.count("pause") == (2 if label == "much_work" else 0)


def test_a_definitions_pending_step_ends_although_its_function_has_moved(upgraded):
    assert finish(upgraded.pending_call) == "finished"
    assert completed(upgraded.pending_call, "call") == ["second attempt"]


def test_a_rejection_that_comes_after_the_upgrade_stops_the_payment(upgraded):
    run = upgraded.undecided
    data(run.decide(run.pending()[0], "reject"))
    assert run.ended()["status"] == "failed"
    assert completed(run, "pay") == []


def test_a_chat_is_found_and_has_a_title_and_tokens_but_no_price(upgraded):
    (run,) = data(upgraded.stopped.api.get("/workflows?q=hello+qf12"))["workflows"]
    assert (run["workflow_run_id"], run["title"]) == (upgraded.stopped.id, "Book QF12")
    assert (run["cost_usd"], run["usage"]["unpriced_calls"] > 0) == (None, True)


@pytest.mark.parametrize("label", ["stopped", "resent"])
def test_a_chat_goes_on(upgraded, label):
    chat = getattr(upgraded, label)
    assert chat.say("Thanks") == "Done."
    chat.signal("end_chat")
    assert chat.output()["summary"] == "Done."


def test_a_workflow_goes_on_after_a_chat_whose_last_turn_was_stopped(upgraded):
    assert finish(upgraded.survey) == {"flight_id": "SK42"}


def test_a_run_that_emitted_types_which_are_now_reserved_can_be_read_and_goes_on(upgraded):
    chat = upgraded.announcer
    turn = {
        "threadId": "t",
        "runId": "r",
        "messages": [{"id": "m", "role": "user", "content": "Hi"}],
    }
    with Api(upgraded.cluster.url, chat.do("tokens")["token"]) as browser:
        frames = browser.post(f"{chat.path}/agui", json=turn).text
        assert "Done." in frames
        assert "RUN_FINISHED" in frames
        assert [text for _, text in Chat(browser, chat.id).words()] == [
            "Hello",
            "Hello.",
            "Hi",
            "Done.",
        ]
    assert chat.payloads("result_kept") == ["foreign", {"foreign": True, "status": 7}]
    assert chat.get("/steps/echo")["output"] == "announced"
    if chat.get()["runtime"] == "native":
        fork = Chat(chat.api, chat.do("fork", step_id="echo")["workflow_run_id"])
        assert fork.say("Hello") == "Done."
    upgraded.model.script(json.dumps({"flight_id": "SK42"}))
    chat.signal("end_chat")
    assert chat.output() == "announced"


def test_a_request_that_may_have_arrived_is_not_sent_again(upgraded):
    chat = upgraded.in_flight
    chat.turn(1)
    assert [result["error"]["code"] for result in chat.messages("tool")] == ["outcome_unknown"]


def test_an_open_confirmation_is_decided_by_a_stored_token(upgraded):
    chat, cluster = upgraded.confirming, upgraded.cluster
    ((token_id,),) = cluster.sql(
        "update tokens set hash = $1, expires_at = now() + '1h' where run_id = $2 returning id",
        hashlib.sha256(b"stored").digest(),
        chat.id,
    )
    with Api(cluster.url, "stored") as browser:
        Chat(browser, chat.id).approve()
    assert chat.turn(5) == "answered"
    assert chat.approvals("approved")[0]["decided_by"] == f"run-token:{token_id}"
    assert len(completed(chat, "Book")) == 2


def test_a_sub_agents_open_confirmation_is_decided_by_a_new_token(upgraded):
    chat = upgraded.delegating
    with Api(upgraded.cluster.url, chat.do("tokens")["token"]) as browser:
        Chat(browser, chat.id).approve()
    assert chat.turn(2) == "answered"
    assert "reserved" in chat.messages("tool")[0]["content"]


@pytest.mark.parametrize("runtime", ["native", "temporal"])
def test_the_stored_runs_hold_every_patch_marker_of_the_first_release(runtime):
    with ZipFile(fixture_path(runtime)) as archive:
        logs = archive.read("database.sql").decode()
        assert set(re.findall(r'patch_applied\t.*{"name":"(.+?)"}', logs)) == PATCHES
        if runtime == "temporal":
            payloads = re.findall(r'"data": "(.+?)"', archive.read("histories.json").decode())
            decoded = b"".join(map(b64decode, payloads)).decode(errors="replace")
            assert set(re.findall(r'{"id":"([^"]+)","deprecated"', decoded)) == PATCHES


@pytest.mark.slow
def test_temporals_replayer_accepts_the_histories(new_database, tmp_path):
    cluster = restore("temporal", new_database("template0"), tmp_path)
    with ZipFile(fixture_path("temporal")) as archive:
        histories = json.loads(archive.read("histories.json"))

    async def replay():
        async with Store.open(cluster.database_url, str) as store:
            replayer = Replayer(
                workflows=[Entity], data_converter=data_converter(store), debug_mode=True
            )
            for run_id, history in histories.items():
                await replayer.replay_workflow(WorkflowHistory.from_json(run_id, history))

    run_async(replay())
    assert len(histories) == 20
