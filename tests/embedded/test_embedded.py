import asyncio
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import contextmanager

import asyncpg
import psutil
import pytest

from highway_engine.core.errors import EngineError
from highway_engine.store.embedded import embedded_database, postmaster_pid

USER = """
import pathlib, sys
from highway_engine.store.embedded import embedded_database
with embedded_database(pathlib.Path(sys.argv[1])) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


def sql(url, query):
    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetchval(query)
        finally:
            await connection.close()

    return asyncio.run(fetch())


def eventually(check):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except (OSError, asyncpg.PostgresError):
            pass
        time.sleep(0.02)
    pytest.fail("The condition never held.")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def other_user(folder):
    command = [sys.executable, "-c", USER, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    private = tmp_path_factory.mktemp("private")
    private.chmod(0o700)
    return private / "Application Support, é" / ("long" * 30)


def test_processes_that_start_together_share_one_server(folder):
    with other_user(folder) as one, other_user(folder) as two:
        urls = [process.stdout.readline().decode().strip() for process in (one, two)]
        assert len({sql(url, "select pg_postmaster_start_time()") for url in urls}) == 1
        pid = postmaster_pid(folder)
    assert has_ended(pid)


def test_it_is_durable_and_private(folder):
    with embedded_database(folder) as url:
        assert sql(url, "show fsync") == sql(url, "show synchronous_commit") == "on"
        assert psutil.Process(postmaster_pid(folder)).net_connections("inet") == []
        for private in (folder.parent.parent, folder, folder / "postgres"):
            assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert postmaster_pid(folder) is None


def test_it_outlives_its_starter(folder):
    with other_user(folder) as starter:
        starter.stdout.readline()
        with embedded_database(folder) as url:
            pid = postmaster_pid(folder)
            starter.kill()
            starter.wait()
            assert sql(url, "select 1") == 1
            assert postmaster_pid(folder) == pid
    assert has_ended(pid)


def test_it_stops_when_its_last_user_is_killed(folder):
    with other_user(folder) as user:
        user.stdout.readline()
        pid = postmaster_pid(folder)
        user.kill()
    eventually(lambda: has_ended(pid))


def test_it_comes_back_from_a_crash_with_its_rows(folder):
    with embedded_database(folder) as url:
        sql(url, "create table kept as select 7 as number")
        crashed = postmaster_pid(folder)
        os.kill(crashed, signal.SIGKILL)
        eventually(lambda: postmaster_pid(folder) not in (crashed, None))
        assert eventually(lambda: sql(url, "select number from kept")) == 7


def test_a_new_supervisor_adopts_the_server_of_a_killed_one(folder):
    with embedded_database(folder) as url:
        pid = postmaster_pid(folder)
        supervisor = psutil.Process(pid).parent()
        supervisor.kill()
        eventually(lambda: has_ended(supervisor.pid))
        assert sql(url, "select 1") == 1
    assert has_ended(pid)


def test_a_server_that_cannot_start_says_why(folder):
    with embedded_database(folder):
        settings = folder / "postgres/data/postgresql.auto.conf"
    settings.write_text("shared_buffers = plenty\n")
    with pytest.raises(EngineError, match="shared_buffers"), embedded_database(folder):
        pass
    settings.write_text("")


def test_data_of_an_unknown_version_is_left_alone(tmp_path):
    cluster = tmp_path / "postgres/data"
    cluster.mkdir(parents=True)
    (cluster / "PG_VERSION").write_text("12\n")
    with pytest.raises(EngineError, match="PostgreSQL 12"), embedded_database(tmp_path):
        pass
    assert [path.name for path in cluster.iterdir()] == ["PG_VERSION"]


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EngineError, match="HWE_DATA_DIR"), embedded_database(tmp_path / "file"):
        pass
