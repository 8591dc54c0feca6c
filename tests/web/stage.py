"""The whole demo as real processes: the API, a worker, a scripted model and the chat app."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.rig import PATIENCE, free_port
from tests.rig.api import Run
from tests.rig.cluster import ROOT
from tests.rig.model import Call

APP_FOLDER = ROOT / "usecases/web/agentic-bot"
TRAVEL_DAY = datetime.now(UTC).date() + timedelta(days=40)
WISH = f"Fly me from San Francisco to New York on {TRAVEL_DAY:%B} {TRAVEL_DAY.day}"
SEARCH = Call(
    "SearchFlights",
    {"origin": "San Francisco", "destination": "New York", "date": TRAVEL_DAY.isoformat()},
)
PAY = {
    "name": "Pay",
    "description": "Pay <b>someone</b>.",
    "parameters": {"type": "object", "properties": {"amount": {"type": "number"}}},
    "confirm": True,
    "python": "def run(amount):\n    return {'paid': amount}",
}
CASHIER = {
    "name": "cashier",
    "tasks": {"chat": {"operator_type": "agent", "instructions": "Pay.", "tools": [PAY]}},
}


def node_module(path):
    if not (found := ROOT / "node_modules" / path).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm install` first")
    return found


def book_chosen_flight(request):
    """A scripted answer that books the offered flight which the user's last message names."""
    results = [json.loads(m["content"]) for m in request.messages if '"flights"' in m["content"]]
    (flight,) = [f for f in results[-1]["flights"] if f["flight_id"] in request.last["content"]]
    return Call("BookTicket", {"flight_id": flight["flight_id"], "price_usd": flight["price_usd"]})


class ChatApp:
    """Its environment holds the two settings and nothing else."""

    def __init__(self, api_url, token, command=(sys.executable, "app.py"), folder=APP_FOLDER):
        self.command, self.folder = command, folder
        self.env = {"API_URL": api_url, "API_TOKEN": token}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.process = subprocess.Popen(
            [*self.command, "--port", str(self.port)],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.url in self.process.stdout.readline()
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.communicate(timeout=PATIENCE)

    def restart(self):
        self.__exit__()
        self.__enter__()


class Stage:
    def __init__(self, cluster, model, app):
        self.cluster, self.model, self.app = cluster, model, app
        self.api = cluster.api()
        self.server = self.worker = None
        cluster.env |= model.env()

    def start(self):
        """Start whatever is not running."""
        if not (self.server and self.server.alive):
            self.server = self.cluster.serve(worker=False)
        if not (self.worker and self.worker.alive):
            self.worker = self.cluster.worker(imports=["tests.web.workflows"])

    def run_of(self, page):
        page.wait_for_url(lambda url: len(url.partition("#")[2]) == 36)
        return Run(self.api, page.url.partition("#")[2])
