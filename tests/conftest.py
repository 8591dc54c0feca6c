import itertools
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from highway_engine.store.embedded import embedded_database
from highway_engine.store.migrate import migrate
from tests.rig.cluster import Cluster, run_async, sql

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


@pytest.fixture(scope="session")
def new_cluster(new_database, tmp_path_factory):
    """For fixtures of a wider scope: `with new_cluster() as cluster`."""
    return lambda: closing(Cluster(new_database(), tmp_path_factory.mktemp("cluster")))


@pytest.fixture
def cluster(new_cluster):
    """A fresh database, with no process running yet."""
    with new_cluster() as cluster:
        yield cluster
