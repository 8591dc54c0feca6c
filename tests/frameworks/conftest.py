from functools import partial

import pytest

from tests.frameworks.stage import Shop, Stage, obey
from tests.rig.bookings import Bookings
from tests.rig.model import ModelServer


@pytest.fixture(scope="package")
def shared_stage(new_cluster):
    with new_cluster() as cluster:
        yield Stage(cluster)


@pytest.fixture
def model(shared_stage):
    with ModelServer(shared_stage.model_port) as model:
        model.respond = obey
        yield model
        assert model.refused == []


@pytest.fixture
def shop():
    with Bookings() as bookings:
        yield (shop := Shop(bookings))
        shop.release()


@pytest.fixture
def stage(shared_stage, model, shop):
    yield shared_stage
    shop.release()
    while shared_stage.chats:
        shared_stage.chats.pop().post("/cancel", force=True)
    if not shared_stage.is_original:
        shared_stage.kill_and_restart()


@pytest.fixture
def start(stage, shop):
    return partial(stage.start, shop=shop)
