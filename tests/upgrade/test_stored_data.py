"""What an earlier version stored opens whole, and its conversations can be finished."""

import json
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.agents.stage import Chat
from tests.rig.api import data
from tests.rig.cluster import Cluster
from tests.rig.model import ModelServer
from tests.upgrade.make_fixture import WORKFLOWS

FIXTURES = sorted(Path(__file__).parent.glob("format-*.zip"))


def test_the_first_format_is_kept():
    assert FIXTURES[0].name == "format-1.zip"


@pytest.fixture
def model():
    with ModelServer() as model:
        model.respond = lambda request: "Done."
        yield model


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def api(request, new_database, tmp_path, model):
    with closing(Cluster(new_database("template0"), tmp_path)) as cluster:
        hwe = partial(subprocess.check_output, env=cluster.env, text=True)
        assert "Held: " in hwe([sys.executable, "-m", "highway_engine", "restore", request.param])
        hwe([sys.executable, "-m", "highway_engine", "release"])
        cluster.serve(imports=WORKFLOWS, env=model.env())
        yield cluster.api()


@pytest.fixture
def runs(api):
    listed = data(api.get("/workflows"))["workflows"]
    return {run["workflow_name"]: Chat(api, run["workflow_run_id"]) for run in listed}


def test_stored_approvals_are_checked_and_withdrawn_as_new_ones_are(runs):
    travel = runs["travel_agent"]
    refused = travel.decide(travel.pending()[0], arguments={"flight_id": "XX000"})
    assert (refused.status_code, refused.json()["code"]) == (400, "invalid_input")
    for chat in (travel, runs["delegating"]):
        (card,) = chat.pending()
        chat.do("pause")
        chat.tell("Wait")
        assert chat.decide(card).status_code == 409
        assert card["kind"] == "tool_call"


def test_stored_runs_are_finished(api, runs, model):
    for name, outcome in [("travel_agent", "booked"), ("delegating", "Window")]:
        chat = runs[name]
        chat.approve()
        assert chat.turn(len(chat.messages("user")) + 1) == "answered"
        chat.signal("end_chat")
        assert chat.output()["summary"] == "Done."
        results = [json.loads(message["content"]) for message in chat.messages("tool")]
        assert any(outcome in result.values() for result in results)
    assert runs["travel_agent"].words()[0] == ("user", "Lisbon to Oslo on 2090-05-04")

    runs["chat_loop"].update("user_message", {"message": "Again"})
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["Hi", "Hello.", "Again"]

    guests = runs["guest_list"]
    guests.do("resume")
    guests.signal("close")
    assert guests.output() == ["Olá one", "Olá two \x00 🛫", "Olá three"]
    assert data(api.get("/schedules/leap-day"))["schedule_cron"] == "0 0 29 2 *"
