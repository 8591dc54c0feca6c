import itertools

import pytest

from tests.rig.api import Api
from tests.rig.bookings import Answer, Bookings
from tests.rig.model import ModelServer

_tenants = itertools.count()


@pytest.fixture(scope="package")
def model_server():
    with ModelServer() as model:
        yield model


@pytest.fixture
def model(model_server):
    model_server.requests.clear()
    model_server.respond = lambda request: f"echo: {request.last['content']}"
    return model_server


@pytest.fixture
def service():
    """Answers with the status that ends the path, if it is a number, and echoes a JSON body."""

    def respond(call):
        last = call.path.rpartition("/")[2]
        return Answer(call.json if call.body else {}, int(last) if last.isdigit() else 200)

    with Bookings() as service:
        service.respond = respond
        yield service


@pytest.fixture(scope="package")
def settings(model_server):
    return model_server.env() | {
        "HWE_ALLOW_HOSTS": "127.0.0.1",
        "HWE_SHELL_TENANTS": "acme",
        "HWE_MODEL_MAP": "hosted-model=ollama/scripted",
    }


@pytest.fixture(scope="package")
def engine(new_cluster, settings):
    with new_cluster() as cluster:
        cluster.serve(env=settings)
        yield cluster


@pytest.fixture(scope="package")
def replaying_engine(new_cluster, settings):
    """It forgets a run at every wait, so each later step follows a replay."""
    with new_cluster() as cluster:
        cluster.serve(env=settings | {"HWE_IDLE_RUNS": "0"})
        yield cluster


@pytest.fixture(scope="package")
def api(replaying_engine):
    """Replay is the harder case, so it is the usual one here."""
    with replaying_engine.api() as api:
        yield api


@pytest.fixture
def new_tenant(replaying_engine):
    """For tests of what a tenant's runs share."""
    return lambda: Api(replaying_engine.url, replaying_engine.token(f"tenant-{next(_tenants)}"))
