"""What a stored run has passed replays as it was recorded, and new rules hold from there."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.agents.stage import Chat
from tests.definitions.building import error_of, ran
from tests.definitions.test_rejections import reject
from tests.rig.api import data
from tests.rig.cluster import Cluster
from tests.rig.model import ModelServer
from tests.upgrade.make_decisions import SHIP


def stored_runs(api):
    listed = data(api.get("/workflows"))["workflows"]
    return {run["workflow_name"]: Chat(api, run["workflow_run_id"]) for run in listed}


def check_definitions(api):
    runs = stored_runs(api)
    assert error_of(reject(runs["rejected"]))["code"] == "approval_rejected"
    runs["joined"].signal("go")
    assert error_of(runs["joined"])["code"] == "not_found"
    assert ran(runs["rejected"]) == ran(runs["joined"]) == ["pay"]
    api.start(SHIP).wait_status("sleeping")


def test_new_rules_hold_from_where_a_stored_run_stands(new_database, tmp_path):
    with closing(Cluster(new_database("template0"), tmp_path)) as cluster, ModelServer() as model:
        for command in ["restore", Path(__file__).with_name("decisions-1.zip")], ["release"]:
            hwe = [sys.executable, "-m", "highway_engine", *command]
            subprocess.run(hwe, env=cluster.env, check=True)
        cluster.serve(env=model.env())
        check_definitions(api := cluster.api())

        model.script("Done again.")
        forked = stored_runs(api)["booking"].do("fork", step_id="Reserve", force=True)
        fork = Chat(api, forked["workflow_run_id"])
        fork.pending()
        assert fork.messages("tool") == []
        fork.approve()
        assert fork.turn(3) == "answered"
