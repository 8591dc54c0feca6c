"""`python -m tests.upgrade.make_fixture N` writes `format-N.zip`: a backup of runs left half way.

Make one whenever a release changes what is stored. Never replace one that has been released.
"""

import json
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from agentic_bot import workflow_path

from highway_engine.store.embedded import embedded_database
from tests.agents.stage import Chat, definition
from tests.rig.api import data
from tests.rig.cluster import ROOT, Cluster
from tests.rig.model import Call, ModelServer

WORKFLOWS = ["tests.upgrade.workflows"]
CODE = "def run(name):\n    return {'reserved': name}"
NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def leave_runs_half_way(api, model):
    def chat(workflow):
        return Chat(api, api.start(workflow).id)

    def book_the_first(request):
        flight = json.loads(request.messages[-3]["content"])["flights"][0]
        return Call("BookTicket", {field: flight[field] for field in ("flight_id", "price_usd")})

    trip = {"origin": "Lisbon", "destination": "Oslo", "date": "2090-05-04"}
    model.script(Call("SearchFlights", trip), "Here are three.", book_the_first)
    travel = chat(json.loads(workflow_path("travel_agent").read_text()))
    travel.say("Lisbon to Oslo on 2090-05-04")
    travel.say("The first one")
    travel.pending()

    reserve = {"name": "Reserve", "parameters": NAME, "confirm": True, "python": CODE}
    desk = {"name": "Desk", "agent": {"instructions": "You reserve.", "tools": [reserve]}}
    model.script(Call("Desk", {"task": "Reserve Window"}), Call("Reserve", {"name": "Window"}))
    delegating = chat(definition(desk) | {"name": "delegating"})
    delegating.say("Reserve Window")
    delegating.pending()

    model.script("Hello.")
    loop = (ROOT / "examples/chat_loop.yaml").read_text().replace("3600", "3000000000")
    chat(yaml.safe_load(loop)).update("user_message", {"message": "Hi"})

    data(api.put("/secrets/greeting", json={"value": "Olá"}))
    guests = api.start("guest_list")
    for name in ("one", "two \x00 🛫"):
        guests.update("guest", name)
    guests.do("pause")
    guests.signal("guest", "three")
    cron = {"workflow_name": "guest_list", "schedule_cron": "0 0 29 2 *", "job_name": "leap-day"}
    data(api.post("/schedules", json=cron))
    data(api.patch("/schedules/leap-day", json={"is_active": False}))


def main(number):
    with (
        TemporaryDirectory() as folder,
        embedded_database(Path(folder)) as url,
        closing(Cluster(url, Path(folder))) as cluster,
        ModelServer() as model,
    ):
        server = cluster.serve(imports=WORKFLOWS, env=model.env())
        leave_runs_half_way(cluster.api(), model)
        server.stop()
        cluster.hwe("backup", str(Path(__file__).with_name(f"format-{number}.zip")), check=True)


if __name__ == "__main__":
    main(sys.argv[1])
