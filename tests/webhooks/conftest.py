import pytest

from tests.rig.bookings import Answer, Bookings

WORKFLOWS = ["tests.runtime.workflows", "tests.webhooks.workflows"]
ALLOWED = {"HWE_ALLOW_HOSTS": "127.0.0.1"}


@pytest.fixture(scope="package")
def server(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(imports=WORKFLOWS, env=ALLOWED)
        yield cluster


@pytest.fixture
def api(server, request):
    with server.api(request.node.name) as api:
        yield api


@pytest.fixture
def client(server, request):
    with server.client(request.node.name) as client:
        yield client


@pytest.fixture
def receiver():
    with Bookings() as receiver:
        receiver.respond = lambda call: Answer()
        yield receiver
