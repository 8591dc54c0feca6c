import asyncio
import shutil
import subprocess
import sys

import asyncpg
import pytest

from highway_engine.core.errors import InvalidInput
from highway_engine.store.migrate import MIGRATIONS, migrate
from tests.rig import eventually
from tests.rig.cluster import sql

NAMES = sorted(file.stem for file in MIGRATIONS.glob("*.sql"))
MIGRATE = """
import asyncio, pathlib, sys
from highway_engine.store.migrate import migrate
asyncio.run(migrate(sys.argv[1], pathlib.Path(sys.argv[2])))
"""
IS_WANTED = "select bool_or(not granted) from pg_locks where relation = $1::text::regclass"
# Holds its process in the middle of a migration until the test writes to `gate`.
HELD = """
create table held ();
do $$ begin while not exists (select from gate) loop perform pg_sleep(0.02); end loop; end $$
"""


@pytest.fixture
def empty(new_database):
    return new_database("template0")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(MIGRATIONS, tmp_path / "migrations")


@pytest.fixture
def start_held(empty, folder):
    sql(empty, "create table gate (is_open bool)")
    (folder / "9001_held.sql").write_text(HELD)
    started = []

    def start():
        started.append(subprocess.Popen([sys.executable, "-c", MIGRATE, empty, folder]))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def applied(url):
    return [name for (name,) in sql(url, "select name from migrations order by name")]


def waits(url):
    asked = "select wait_event from pg_stat_activity where datname = current_database()"
    return sorted(event for (event,) in sql(url, asked) if event in ("PgSleep", "advisory"))


def test_numbers_are_unique_and_have_no_gaps():
    assert [int(name[:4]) for name in NAMES] == list(range(1, len(NAMES) + 1))


def test_processes_that_start_together_take_turns(empty, start_held):
    processes = [start_held() for _ in range(3)]
    eventually(lambda: waits(empty) == ["PgSleep", "advisory", "advisory"])
    sql(empty, "insert into gate values (true)")
    assert [process.wait(30) for process in processes] == [0, 0, 0]
    assert applied(empty) == [*NAMES, "9001_held"]


def test_a_process_killed_midway_leaves_the_work_to_the_next(empty, start_held):
    first = start_held()
    eventually(lambda: waits(empty) == ["PgSleep"])
    first.kill()
    sql(empty, "insert into gate values (true)")
    assert start_held().wait(30) == 0
    assert applied(empty) == [*NAMES, "9001_held"]


@pytest.mark.parametrize(("first", "second"), [("runs", "workers"), ("workers", "runs")])
async def test_an_upgrade_gets_past_a_process_that_is_at_work(empty, folder, first, second):
    for name in NAMES[6:]:
        (folder / f"{name}.sql").unlink()
    await migrate(empty, folder)
    old = await asyncpg.connect(empty)
    await old.execute(f"set deadlock_timeout = '1min'; begin; select from {first}")

    upgrade = asyncio.create_task(migrate(empty))
    while not await old.fetchval(IS_WANTED, first):
        await asyncio.sleep(0.02)
    await old.execute(f"select from {second}; commit")
    await old.close()

    await upgrade
    assert applied(empty) == NAMES


def test_a_failure_midway_changes_nothing(database_url, folder):
    (folder / "9001_good.sql").write_text("create table added ()")
    (folder / "9002_bad.sql").write_text("drop table secrets; select 1 / 0")
    with pytest.raises(InvalidInput, match="unchanged: division by zero"):
        asyncio.run(migrate(database_url, folder))
    assert applied(database_url) == NAMES
    (tables,) = sql(database_url, "select to_regclass('added')::text, to_regclass('secrets')::text")
    assert tuple(tables) == (None, "secrets")


def test_an_older_program_refuses_a_newer_database(cluster):
    cluster.token()
    cluster.sql("insert into migrations (name) values ('9001_from_the_future')")
    refused = cluster.hwe("worker")
    assert refused.returncode == 1
    assert "9001_from_the_future). Upgrade" in refused.stderr
    assert "Traceback" not in refused.stderr
