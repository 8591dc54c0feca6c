"""Writes `format-N.zip`: a backup of runs that a version left half way.

    python -m tests.upgrade.make_fixture N CHECKOUT_OF_THAT_VERSION

Make one whenever a release changes what is stored. Never replace one that has been released.
"""

import json
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from highway_engine.store.embedded import embedded_database
from tests.agents.stage import Chat, definition
from tests.rig.api import Api, data
from tests.rig.cluster import Cluster
from tests.rig.model import Call, ModelServer

WORKFLOWS = ["tests.upgrade.workflows"]
TRAVEL_AGENT = "usecases/web/agentic-bot/workflows/travel_agent.json"
CODE = "def run(name):\n    return {'reserved': name}"
NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def api_of(cluster):
    """With a token from the cluster's own version. The rig's would bring the schema up to date."""
    arguments = ["rbac", "generate-token", "--tenant-id", "acme", "--email", "ops@acme.example"]
    cluster._tokens["acme"] = ""
    printed = cluster.hwe(*arguments, check=True).stdout
    return Api(cluster.url, next(word for word in printed.split() if word.startswith("hw_k1_")))


def leave_runs_half_way(api, model, checkout):
    def chat(workflow):
        return Chat(api, api.start(workflow).id)

    def book_the_first(request):
        flight = json.loads(request.messages[-3]["content"])["flights"][0]
        return Call("BookTicket", {field: flight[field] for field in ("flight_id", "price_usd")})

    trip = {"origin": "Lisbon", "destination": "Oslo", "date": "2090-05-04"}
    model.script(Call("SearchFlights", trip), "Here are three.", book_the_first)
    travel = chat(json.loads((checkout / TRAVEL_AGENT).read_text()))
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
    loop = (checkout / "examples/chat_loop.yaml").read_text().replace("3600", "3000000000")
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


def main(number, checkout):
    with (
        TemporaryDirectory() as folder,
        embedded_database(Path(folder)) as url,
        closing(Cluster(url, Path(folder))) as cluster,
        ModelServer() as model,
    ):
        cluster.env["PYTHONPATH"] = str(checkout / "src")
        server = cluster.serve(imports=WORKFLOWS, env=model.env())
        leave_runs_half_way(api_of(cluster), model, checkout)
        server.stop()
        cluster.hwe("backup", str(Path(__file__).with_name(f"format-{number}.zip")), check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())
