import pytest

from tests.rig.bookings import Bookings
from tests.rig.network import Network


@pytest.fixture(autouse=True)
def network(monkeypatch):
    return Network(monkeypatch)


@pytest.fixture
def shop(network):
    with Bookings() as server:
        network.add("shop.test", server)
        yield server
