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


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_stored_runs_are_finished(fixture, new_database, tmp_path):
    with closing(Cluster(new_database("template0"), tmp_path)) as cluster, ModelServer() as model:
        hwe = partial(subprocess.check_output, env=cluster.env, text=True)
        assert "Held: " in hwe([sys.executable, "-m", "highway_engine", "restore", fixture])
        hwe([sys.executable, "-m", "highway_engine", "release"])
        model.respond = lambda request: "Done."
        cluster.serve(imports=WORKFLOWS, env=model.env())
        api = cluster.api()
        listed = data(api.get("/workflows"))["workflows"]
        runs = {run["workflow_name"]: Chat(api, run["workflow_run_id"]) for run in listed}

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
