"""A backup knows nothing of what was done after it, so its work waits for an operator."""

import asyncio
import re
import subprocess
import zipfile
from contextlib import closing
from io import BytesIO
from pathlib import Path

import pytest

from highway_engine.store.embedded import postgres_program
from highway_engine.store.recovery.backup import dump
from highway_engine.store.store import Store
from tests.faults.conftest import WORKFLOWS
from tests.rig import eventually
from tests.rig.api import Run, data
from tests.rig.bookings import Answer
from tests.rig.cluster import Cluster, sql

OLD_BACKUP = Path(__file__).parents[1] / "upgrade" / "format-1.zip"
ALLOWED = {"HWE_ALLOW_HOSTS": "127.0.0.1"}


def psql(url, script):
    command = [postgres_program("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", url]
    done = subprocess.run(command, input=script, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert done.returncode == 0, done.stderr.decode()


def dumped(url):
    dump(url, script := BytesIO())
    return script.getvalue()


def held_runs(url):
    async def count():
        async with Store.open(url, str) as store:
            return (await store.holds.count()).runs

    return asyncio.run(count())


def test_restored_work_is_held_until_it_is_released(cluster, new_database, notes, bookings):
    cluster.env |= ALLOWED
    server = cluster.serve(worker=False, imports=WORKFLOWS)
    api, client = cluster.api(), cluster.client()
    bookings.respond = lambda call: Answer()
    client.set_webhook("hook", url=bookings.url, event_types=["workflow_cancelled"])
    api.start("chat").do("cancel")
    paying = api.start("gated", path=notes.path, repeatable=False)
    other, paused = api.start("identity", value=7), api.start("chat")
    paused.do("pause")
    every = {"workflow_name": "identity", "schedule_cron": "@every 1s", "job_name": "tick"}
    data(api.post("/schedules", json=every))
    server.kill()

    cluster.env["HWE_DATABASE_URL"] = url = new_database("template0")
    psql(url, dumped(cluster.database_url))
    cluster.serve(imports=WORKFLOWS).wait_for("Held: 2 runs, 1 schedule and 1 webhook")
    paying.signal("a message releases nothing")
    assert api.start("timed", seconds=0.6).output(), "new work is not held"

    assert (notes.calls(), bookings.calls) == ([], [])
    assert data(api.get("/schedules/tick/history")) == {"history": []}
    for run in (paying.get(), other.get()):
        assert (run["status"], run["error"]["code"]) == ("paused", "restored")
        assert "hwe release" in run["error"]["message"]

    other.do("resume")
    assert other.output() == 7
    assert paying.get()["status"] == "paused"

    notes.release("second")
    assert "Released 1 run, 1 schedule and 1 webhook" in cluster.hwe("release").stdout
    assert paying.output() == "second"
    eventually(lambda: bookings.calls and data(api.get("/schedules/tick/history"))["history"])
    assert data(api.get("/schedules/tick"))["last_error"] is None
    assert (paused.get()["status"], paused.get()["error"]) == ("paused", None)


@pytest.mark.slow
def test_a_restore_under_a_running_worker_is_held(cluster, notes):
    cluster.serve(worker=False, imports=WORKFLOWS)
    api = cluster.api()
    paying = api.start("gated", path=notes.path, repeatable=False)
    script = dumped(cluster.database_url)
    notes.release("second")
    worker = cluster.worker(imports=WORKFLOWS)
    paying.output()

    # A large restore lingers with rows and no keys, and then with no foreign keys.
    for first in (rb"ALTER TABLE ONLY \S+\s+ADD CONSTRAINT", rb"ALTER TABLE [^;]+ FOREIGN KEY"):
        script = re.sub(first, rb"select pg_sleep(2.2); \g<0>", script, count=1)
    while True:
        try:
            psql(
                cluster.database_url, b"drop schema public cascade; create schema public;" + script
            )
            break
        except AssertionError as failure:
            if "deadlock detected" not in str(failure):
                raise

    eventually(lambda: cluster.sql("select from runs where status in ('paused', 'completed')"))
    assert notes.calls() == ["first", "second", "third"]
    assert paying.get()["error"]["code"] == "restored"
    assert api.start("identity", value=7).output() == 7
    assert worker.alive


@pytest.mark.slow
def test_a_due_timer_and_a_child_are_held(cluster, new_database, tmp_path):
    server = cluster.serve(imports=WORKFLOWS)
    parent = cluster.api().start("parent", child="timed", inputs={"seconds": 2})
    eventually(lambda: len(cluster.sql("select from runs where status = 'sleeping'")) == 2)
    server.freeze()
    script = dumped(cluster.database_url)
    server.kill()

    with closing(Cluster(new_database("template0"), tmp_path)) as copy:
        psql(copy.database_url, script)
        copy.env = cluster.env | {"HWE_DATABASE_URL": copy.database_url}
        copy.serve(imports=WORKFLOWS)
        api = copy.api()
        api.start("timed", seconds=2).output()
        assert len(data(api.get("/workflows?status=paused"))["workflows"]) == 2
        copy.hwe("release")
        assert Run(api, parent.id).output()


def test_only_a_restore_holds_anything(new_database):
    """The dump is one of 0.1.0, which left no mark for this."""
    script = zipfile.ZipFile(OLD_BACKUP).read("database.sql")
    restored, in_use = new_database("template0"), new_database("template0")
    psql(restored, script)
    psql(in_use, script)
    sql(in_use, "update events set at = at where seq = 1")  # as if 0.1.0 had run on with it

    assert held_runs(restored) > 0
    assert held_runs(in_use) == 0
    sql(in_use, "vacuum (full, freeze)")
    assert held_runs(in_use) == 0


def test_an_operator_can_hold_a_copy_of_the_servers_files(site, api):
    run = api.start({"name": "quit", "tasks": {"end": {"operator_type": "terminate"}}})
    assert "Held: 1 run" in site.hwe("hold").stdout
    assert run.get()["error"]["code"] == "restored"
    run.do("resume")
    run.do("pause")
    assert run.get()["error"] is None
