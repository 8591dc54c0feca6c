import itertools
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from highway_engine.store.embedded import embedded_database
from highway_engine.store.migrate import migrate
from tests.rig.cluster import Cluster, run_async, sql
from tests.rig.temporal import TemporalServer
from tests.temporal.conformance import applies, runtimes_for

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Makes a database on the one PostgreSQL server of this test run, and gives its URL."""
    numbers = itertools.count()
    with embedded_database(tmp_path_factory.mktemp("postgres")) as server:

        def create(template="migrated"):
            name = f"test_{next(numbers)}"
            sql(server, f"create database {name} template {template}")
            return server.replace("@/postgres?", f"@/{name}?")

        sql(server, "create database migrated")
        run_async(migrate(server.replace("@/postgres?", "@/migrated?")))
        yield create


@pytest.fixture
def database_url(new_database):
    return new_database()


def pytest_generate_tests(metafunc):
    if "runtime" in metafunc.fixturenames and (runtimes := runtimes_for(metafunc.definition)):
        metafunc.parametrize("runtime", runtimes, indirect=True, scope="session")


def pytest_collection_modifyitems(items):
    items[:] = filter(applies, items)


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture(scope="session")
def runtime(request):
    """The settings that choose the runtime."""
    is_temporal = getattr(request, "param", None) == "temporal"
    return request.getfixturevalue("temporal").env if is_temporal else {}


@pytest.fixture(scope="session")
def new_cluster(new_database, runtime, tmp_path_factory):
    """For fixtures of a wider scope: `with new_cluster() as cluster`."""

    def create():
        cluster = Cluster(new_database(), tmp_path_factory.mktemp("cluster"))
        cluster.env |= runtime
        return closing(cluster)

    return create


@pytest.fixture
def cluster(new_cluster):
    """A fresh database, with no process running yet."""
    with new_cluster() as cluster:
        yield cluster
