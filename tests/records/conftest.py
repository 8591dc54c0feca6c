from itertools import count

import pytest

from tests.agents.stage import Chat, definition
from tests.rig.api import data
from tests.rig.model import ModelServer, Say

PRICES = "ollama/*=1000:2000"
REPLY_USD = 0.11  # of 90 tokens in and 10 out
_tenants = count()


def new_chat(api, user_id=None, *tools, **fields):
    body = {"workflow_definition": definition(*tools, **fields), "user_id": user_id}
    return Chat(api, data(api.post("/workflows", json=body))["workflow_run_id"])


@pytest.fixture(scope="package")
def model_server():
    with ModelServer() as model:
        yield model


@pytest.fixture
def model(model_server):
    model_server.respond = lambda request: Say("Noted.", usage=(90, 10))
    return model_server


@pytest.fixture(scope="package")
def server(new_cluster, model_server):
    """The API and the worker are separate processes, so what one only remembers would show."""
    with new_cluster() as cluster:
        cluster.serve(worker=False)
        cluster.worker(env=model_server.env() | {"HWE_MODEL_PRICES": PRICES})
        yield cluster
        assert not [process.log for process in cluster.processes if "Traceback" in process.log]


@pytest.fixture
def tenant():
    return f"tenant-{next(_tenants)}"


@pytest.fixture
def api(server, tenant, model):
    with server.api(tenant) as api:
        yield api
