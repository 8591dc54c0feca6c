import pytest

from tests.agents.stage import Stage
from tests.rig.bookings import Bookings
from tests.rig.model import ModelServer


@pytest.fixture(scope="package")
def shared_stage(new_cluster):
    with new_cluster() as cluster:
        yield Stage(cluster)


@pytest.fixture
def stage(shared_stage, model, bookings, searches):
    yield shared_stage
    bookings.release()
    searches.release()
    if not shared_stage.worker.alive:
        shared_stage.start_worker()
    while shared_stage.chats:
        chat = shared_stage.chats.pop()
        chat.post("/cancel")
        chat.ended()
    assert model.refused == []
    assert "Traceback" not in shared_stage.worker.log, shared_stage.worker.log


@pytest.fixture
def model(shared_stage):
    with ModelServer(shared_stage.model_port) as model:
        yield model


@pytest.fixture
def bookings():
    with Bookings() as bookings:
        yield bookings


@pytest.fixture
def searches():
    with Bookings() as searches:
        yield searches


@pytest.fixture
def book(bookings):
    return bookings.tool()


@pytest.fixture
def search(searches):
    parameters = {"properties": {"city": {"type": "string"}}, "required": ["city"]}
    parameters = {"type": "object", **parameters}
    return searches.tool("Search", confirm=False, repeatable=True, parameters=parameters)
