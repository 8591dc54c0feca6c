"""The faults that the replica and the proxy stage are real."""

from contextlib import closing

import asyncpg
import pytest

from highway_engine.devtools.drill.postgres import Postgres, Replica
from highway_engine.devtools.drill.proxy import Proxy
from tests.rig.cluster import sql

pytestmark = pytest.mark.slow


def notes(url):
    return [note for (note,) in sql(url, "select * from notes")]


def test_a_failover_loses_what_the_replica_lagged_behind_and_no_more(tmp_path):
    with (
        Postgres(tmp_path / "1") as first,
        Replica(first, tmp_path / "2") as second,
        closing(Proxy(first.url)) as proxy,
    ):
        sql(proxy.url, "create table notes as select 'kept'")
        second.lag()
        sql(proxy.url, "insert into notes values ('lost')")
        second.take_over()
        assert notes(proxy.url) == ["kept", "lost"]
        with pytest.raises(asyncpg.ReadOnlySQLTransactionError):
            sql(proxy.url, "delete from notes")

        proxy.move_to(second.url)
        with Replica(second, tmp_path / "3") as third:
            sql(proxy.url, "insert into notes values ('last')")
            third.take_over()
            assert notes(third.url) == ["kept", "last"]


async def test_a_silent_connection_keeps_its_lock_while_new_ones_work(cluster):
    with closing(Proxy(cluster.database_url)) as proxy:
        old = await asyncpg.connect(proxy.url)
        await old.execute("select pg_advisory_lock(1)")
        proxy.silence()
        with pytest.raises(TimeoutError):
            await old.execute("select", timeout=0.2)
        old.terminate()

        assert sql(proxy.url, "select pg_try_advisory_lock(1)")[0][0] is False
        proxy.cut_silent()
        sql(proxy.url, "select pg_advisory_lock(1)")
