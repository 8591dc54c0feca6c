import os
import signal
from contextlib import closing

import pytest

from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.store.embedded import embedded_database, postmaster_pid
from tests.rig import eventually
from tests.rig.bookings import Bookings
from tests.rig.cluster import Cluster
from tests.rig.model import ModelServer
from tests.runtime.conftest import Notes

WORKFLOWS = ["tests.runtime.workflows", "tests.faults.workflows"]


class FragileCluster(Cluster):
    """It has a PostgreSQL server to itself."""

    def crash_database(self):
        os.kill(eventually(lambda: postmaster_pid(self.folder)), signal.SIGKILL)


@pytest.fixture
def notes(tmp_path):
    return Notes(tmp_path / "notes")


@pytest.fixture(scope="package")
def shared_site(new_cluster):
    with new_cluster() as cluster:
        cluster.serve(worker=False)
        yield cluster


@pytest.fixture
def site(shared_site):
    """An API with no worker. The test's own workers and runs end with it."""
    yield shared_site
    while len(shared_site.processes) > 1:
        worker = shared_site.processes.pop()
        worker.kill()
        print(worker.log[-5000:])
    shared_site.sql("delete from runs")


@pytest.fixture
def api(site):
    with site.api() as api:
        yield api


@pytest.fixture
def fragile(tmp_path):
    with embedded_database(tmp_path) as url, closing(FragileCluster(url, tmp_path)) as cluster:
        yield cluster


@pytest.fixture
def proxy(cluster):
    """All of the cluster's processes reach their database through it."""
    with closing(Proxy(cluster.database_url)) as proxy:
        cluster.env["HWE_DATABASE_URL"] = proxy.url
        yield proxy


@pytest.fixture
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture
def bookings():
    with Bookings() as bookings:
        yield bookings
