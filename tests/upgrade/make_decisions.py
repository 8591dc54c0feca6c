"""Writes `decisions-1.zip`: runs that version 0.1.0 took past rules that it did not have.

Run it as `python -m tests.upgrade.make_decisions SRC`, where SRC is that version's `src` folder.
"""

import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from highway_engine.store.embedded import embedded_database
from tests.agents.stage import Chat, definition
from tests.definitions.test_rejections import ask, flow, operator, pay, reject, task
from tests.rig import eventually
from tests.rig.cluster import Cluster
from tests.rig.model import Call, ModelServer
from tests.upgrade.make_fixture import CODE, NAME, api_of

SHIP = flow(w=operator("wait_for_event", event_name="paid"))
PASSES = {
    "rejected": [ask(task_id="ask"), pay("ask", task_id="pay")],
    "joined": [
        operator("wait_for_event", task_id="gate", event_name="go"),
        task("tools.secrets.get_secret", "missing", task_id="charge", after=["gate"]),
        operator("join", task_id="j", join_tasks=["charge"]),
        pay("j", task_id="pay"),
    ],
}


def leave_runs_half_way(api, model):
    for name, body in PASSES.items():
        run = api.start(
            flow(each=operator("foreach", items=[1, 2], loop_body=body)) | {"name": name}
        )
        reject(run) if name == "rejected" else run.signal("go")
        eventually(lambda: "pay" in [s["name"] for s in run.payloads("step_completed")])  # noqa: B023
        run.wait_status("sleeping")

    api.start(flow(e=operator("emit_event", event_name="paid"))).output()
    api.start(SHIP).output()

    model.script(Call("Reserve", {"name": "Window"}), "Done.")
    reserve = {"name": "Reserve", "parameters": NAME, "confirm": True, "python": CODE}
    chat = Chat(api, api.start(definition(reserve)).id)
    chat.say("Reserve Window")
    chat.approve()
    chat.turn(2)


def main(source):
    with (
        TemporaryDirectory() as folder,
        embedded_database(Path(folder)) as url,
        closing(Cluster(url, Path(folder))) as cluster,
        ModelServer() as model,
    ):
        cluster.env["PYTHONPATH"] = source
        server = cluster.serve(env=model.env())
        leave_runs_half_way(api_of(cluster), model)
        server.stop()
        cluster.hwe("backup", str(Path(__file__).with_name("decisions-1.zip")), check=True)


if __name__ == "__main__":
    main(sys.argv[1])
