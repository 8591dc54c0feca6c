"""The drill's customers, with the database, the API and each worker on a host of its own."""

import os
import socket
import sys
import threading
import time
from contextlib import contextmanager
from itertools import count

import pytest

from highway_engine import Client
from highway_engine.devtools.drill import Kind, Report
from highway_engine.devtools.drill.customer import Customer, SiteContext
from highway_engine.devtools.drill.services import FakeServices
from highway_engine.devtools.drill.shared_state import SharedState
from highway_engine.devtools.drill.site import STALE_WRITES
from highway_engine.store.embedded import embedded_database
from tests.drill.hosts import Network
from tests.rig import PATIENCE, eventually, require_program
from tests.rig.cluster import Cluster

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

CUSTOMERS = 8
MOST_CONVERSATIONS = 500
DELAY_MILLISECONDS = 10
LONGER_THAN_A_LEASE = 12


@pytest.fixture
def network(tmp_path, monkeypatch):
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("only root, on Linux, can make network namespaces")
    for program in ("ip", "unshare", "nft", "vde_switch", "wirefilter"):
        require_program(program)
    monkeypatch.setenv("no_proxy", "*")
    with Network(tmp_path) as network:
        network.add_hub()
        yield network
    for log in tmp_path.glob("*.log"):
        print(f"--- {log.name}\n{log.read_text()[-5000:]}")


def start_database(network, host):
    """The embedded server, told to listen on the host's address too."""
    access = network.folder / "postgres/data/pg_hba.conf"
    with embedded_database(network.folder):
        access.write_text(access.read_text() + "host all all samenet trust\n")
    launcher = "/bin/sh", "-c", f'exec "$@" -c listen_addresses={host.address}', "sh"
    with host.entered():
        return network.enter_context(embedded_database(network.folder, launcher))


def seconds_to_connect(address):
    began = time.monotonic()
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return None
    return time.monotonic() - began


@contextmanager
def customers_talking(context):
    numbers, is_over = count(), threading.Event()

    def talk(customer):
        while not is_over.is_set() and (number := next(numbers)) < MOST_CONVERSATIONS:
            Customer(customer, number, 1, context).run()

    customers = [threading.Thread(target=talk, args=[n], daemon=True) for n in range(CUSTOMERS)]
    for customer in customers:
        customer.start()
    try:
        yield
    finally:
        is_over.set()
    eventually(lambda: not any(customer.is_alive() for customer in customers))


def test_partitions_and_delay_lose_nothing_and_double_nothing(network):
    db, api, first, second = map(network.add_host, ("db", "api", "first", "second"))
    network.delay(db, DELAY_MILLISECONDS, jitter=3)
    cluster = Cluster(start_database(network, db), network.folder)
    token, shared, report = cluster.token(), SharedState([0] * CUSTOMERS), Report()
    network.enter_context(network.hub.entered())
    assert eventually(lambda: seconds_to_connect((db.address, 5432))) > DELAY_MILLISECONDS / 1000

    services = network.enter_context(FakeServices.serving(report, network.hub.address))
    url = f"postgresql://postgres@{db.address}/postgres"
    env = cluster.env | services.env | {"HWE_DATABASE_URL": url}

    def start(host, *command):
        imports = "--import", "highway_engine.devtools.drill.workflows"
        return host.start(sys.executable, "-m", "highway_engine", *command, *imports, env=env)

    def workers():
        return {name.partition(":")[0] for (name,) in cluster.sql("select name from workers")}

    def everybody_is_answered():
        since = time.time()
        eventually(lambda: report.violations or min(shared.answered) > since)
        assert report.violations == []

    processes = [
        start(api, "serve", "--no-worker", "--host", api.address, "--port", "80"),
        start(first, "worker"),
        start(second, "worker"),
    ]
    eventually(lambda: workers() == {"first", "second"})
    client = network.enter_context(Client(f"http://{api.address}", token, retry_seconds=120))
    eventually(lambda: "The API is at" in (network.folder / "api.log").read_text())

    with customers_talking(SiteContext(client, services, shared, report)):
        # Nobody reaches the database, and one worker gets it back later than the other.
        registered = cluster.sql("select id from workers order by id")
        with services.holding_bookings() as has_come:
            assert has_come.wait(PATIENCE)
            for host in (api, first, second):
                network.cut(host, db)
        time.sleep(LONGER_THAN_A_LEASE)
        network.heal(api, db)
        network.heal(first, db)
        time.sleep(3)
        network.heal(second, db)
        everybody_is_answered()
        assert cluster.sql("select id from workers order by id") == registered
        assert report.totals["resolved"] == 0

        # A worker that is booking loses the database, but can still reach the booking service.
        with services.holding_bookings() as has_come:
            assert has_come.wait(PATIENCE)
            ((name,),) = cluster.sql(
                "select payload->>'worker' from events where type = 'step_started' "
                "and payload->>'name' = 'BookTicket' order by at desc limit 1"
            )
            lost, other = (first, second) if name.startswith("first") else (second, first)
            shared.victims[1] = Kind.FREEZE, time.time()  # each worker is process 1 of its host
            network.cut(lost, db)
        everybody_is_answered()
        assert workers() == {other.name}
        network.heal(lost, db)
        eventually(lambda: workers() == {"first", "second"})
        everybody_is_answered()

    assert report.violations == []
    assert cluster.sql(STALE_WRITES) == []
    assert report.totals["resolved"] > 0
    assert report.totals["conversations"] >= CUSTOMERS
    assert [process.poll() for process in processes] == [None] * 3
