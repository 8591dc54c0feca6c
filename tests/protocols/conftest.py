import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.rig import require_program
from tests.rig.api import data
from tests.rig.model import ModelServer
from tests.web.stage import CASHIER, node_module


class Site:
    """The API and a worker as separate processes, with the agent `cashier` and a scripted model."""

    def __init__(self, cluster, model):
        self.cluster, self.model, self.url = cluster, model, cluster.url
        self.server = self.worker = None
        cluster.env |= model.env() | {"HWE_CORS_ORIGINS": "*"}

    def start(self):
        """Start whatever is not running."""
        if not (self.server and self.server.alive):
            self.server = self.cluster.serve(worker=False)
        if not (self.worker and self.worker.alive):
            self.worker = self.cluster.worker(imports=["tests.protocols.workflows"])

    def token_of(self, user_id, *workflows):
        body = {"workflows": workflows or ["cashier"], "ttl_seconds": 3600}
        return data(self.api.post(f"/users/{user_id}/tokens", json=body))["token"]

    def last_prompt(self):
        """What the model was last sent, without its instructions."""
        return [message["content"] for message in self.model.requests[-1].messages[1:]]


@pytest.fixture(scope="package")
def shared_site(new_cluster):
    with new_cluster() as cluster, ModelServer() as model, cluster.api() as api:
        site = Site(cluster, model)
        site.start()
        site.api = api
        data(api.post("/workflows", json={"workflow_definition": CASHIER, "execute": False}))
        yield site


@pytest.fixture
def site(shared_site):
    shared_site.start()
    shared_site.model._script.clear()  # what a failed test left unsaid
    yield shared_site
    assert "Traceback" not in shared_site.server.log


class NodeClient:
    """A protocol's own client. It takes one command a line, and answers each with one line."""

    def __init__(self, process):
        self.process = process

    def __call__(self, **command):
        self.begin(**command)
        return self.end()

    def begin(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)

    def end(self):
        return json.loads(self.process.stdout.readline())


@pytest.fixture
def node_client():
    def start(script, package, **env):
        node_module(package)
        command = [require_program("node"), Path(__file__).with_name(script)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = processes.enter_context(subprocess.Popen(command, env=env, **pipes))
        processes.callback(process.kill)
        return NodeClient(process)

    with ExitStack() as processes:
        yield start
