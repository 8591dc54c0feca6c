import pytest

from tests.rig.api import Api, Run, data
from tests.rig.model import ModelServer

WORKFLOWS = ["tests.runtime.workflows", "tests.users.desk"]
MARK = "context-only-4711"
CONTEXT = {"plan": "gold", "mark": MARK}


def start(api, name, **fields):
    started = data(api.post("/workflows", json={"workflow_name": name, **fields}))
    return Run(api, started["workflow_run_id"])


def sign_in(api, user_id, *workflows):
    body = {"workflows": workflows or ["desk"], "context": CONTEXT}
    return Api(str(api.base_url), data(api.post(f"/users/{user_id}/tokens", json=body))["token"])


@pytest.fixture(scope="package")
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture(scope="package")
def server(new_cluster, model):
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS, env=model.env() | {"HWE_ALLOW_HOSTS": "127.0.0.1"})
        yield cluster


@pytest.fixture
def api(server):
    with server.api() as api:
        yield api
