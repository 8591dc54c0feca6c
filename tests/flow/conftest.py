from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.rig import eventually
from tests.rig.api import Run, data

WORKFLOWS = ["tests.flow.workflows"]


class Note(NamedTuple):
    what: str
    name: str
    at: float
    pid: int


class Jobs:
    """Starts the workflows of `workflows`, and reads what their steps have noted."""

    def __init__(self, api, folder):
        self.api = api
        self.path = str(folder / "notes")
        self.customer = folder.name  # so that tests which share a server share no key
        Path(self.path).touch()

    def submit(self, workflow, name, *, hold=False, customer=None, **body):
        customer = customer or self.customer
        inputs = {"path": self.path, "name": name, "hold": hold, "customer": customer}
        return self.api.post(
            "/workflows", json={"workflow_name": workflow, "inputs": inputs, **body}
        )

    def start(self, *args, **options):
        return Run(self.api, data(self.submit(*args, **options))["workflow_run_id"])

    def occupy(self, workflow, name="holder", **options):
        run = self.start(workflow, name, hold=True, **options)
        eventually(lambda: name in self.begun())
        return run

    def release(self, name="holder"):
        Path(f"{self.path}.{name}").touch()

    def notes(self, what=None):
        lines = map(str.split, Path(self.path).read_text().splitlines())
        return [Note(w, n, float(at), int(pid)) for w, n, at, pid in lines if what in (w, None)]

    def begun(self):
        return [note.name for note in self.notes("begin")]

    def most_at_once(self):
        busy, most = set(), 0
        for note in self.notes():
            (busy.add if note.what == "begin" else busy.discard)(note.name)
            most = max(most, len(busy))
        return most


def shortest_window(runs, count):
    """The fewest seconds in which more than `count` of the runs started, by their logs."""
    commands = "workflow_started", "workflow_paused", "workflow_resumed"
    firsts = (next(e for e in run.events() if e["event_type"] not in commands) for run in runs)
    starts = sorted(datetime.fromisoformat(event["timestamp"]) for event in firsts)
    return min(b - a for a, b in zip(starts, starts[count:], strict=False)).total_seconds()


@pytest.fixture(scope="module")
def server(new_cluster):
    """Two workers, of which one is in the API's process."""
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS)
        cluster.worker(imports=WORKFLOWS)
        yield cluster


@pytest.fixture
def jobs(server, tmp_path):
    with server.api() as api:
        yield Jobs(api, tmp_path)
