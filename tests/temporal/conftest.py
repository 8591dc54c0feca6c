import pytest

from tests.agents.stage import Chat, definition
from tests.rig import free_port
from tests.rig.model import ModelServer
from tests.runtime.conftest import Notes

WORKFLOWS = ["tests.runtime.workflows", "tests.faults.workflows", "tests.temporal.workflows"]


@pytest.fixture(scope="package")
def model_port():
    return free_port()


@pytest.fixture
def model(model_port):
    with ModelServer(model_port) as model:
        yield model


@pytest.fixture(scope="package")
def server(new_cluster, model_port):
    with new_cluster() as cluster:
        with ModelServer(model_port) as model:
            cluster.env |= model.env()
        cluster.serve(imports=WORKFLOWS)
        yield cluster


@pytest.fixture
def api(server):
    with server.api() as api:
        yield api


@pytest.fixture
def new_chat(api):
    def start(*tools, **fields):
        chat = Chat(api, api.start(definition(*tools, **fields)).id)
        chat.wait_status("sleeping")
        return chat

    return start


@pytest.fixture
def notes(tmp_path):
    return Notes(tmp_path / "notes")
