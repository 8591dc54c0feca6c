"""`--processes`: real processes behind one port, killed, frozen and stopped."""

import signal

import httpx2
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import PATIENCE, eventually, free_port
from tests.rig.cluster import Process

pytestmark = pytest.mark.slow

SOURCE = """
import asyncio, os, pathlib
from highway_engine import workflow

HERE = pathlib.Path(__file__).parent
if (HERE / "broken").exists():
    raise RuntimeError("the import is broken")

async def wait_for_file():
    (HERE / "began").touch()
    while not (HERE / "go").exists():
        await asyncio.sleep(0.02)
    return "finished"

@workflow
async def slow(ctx):
    return await ctx.step("wait", wait_for_file, repeatable=False)

@workflow
async def echo(ctx):
    while True:
        event = await ctx.wait_for_event("say")
        await event.reply(event.payload)
"""


class Supervisor(Process):
    def __init__(self, cluster, folder, *arguments, env=None):
        (folder / "flows.py").write_text(SOURCE)
        self.monitor = f"http://127.0.0.1:{(port := free_port())}"
        options = ["--processes=2", f"--monitor={port}", f"--import={folder / 'flows.py'}"]
        super().__init__([*arguments, *options], cluster.env | (env or {}), folder / "log")
        cluster.processes.append(self)

    @property
    def children(self):
        found = psutil.Process(self.pid).children()
        return [child for child in found if "--supervised" in " ".join(child.cmdline())]

    def probe(self, path):
        return httpx2.get(self.monitor + path, trust_env=False, timeout=PATIENCE)

    def metric(self, name):
        families = text_string_to_metric_families(self.probe("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return {each.labels.get("process"): each.value for each in samples if each.name == name}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_processes_share_a_port_are_replaced_and_drain(cluster, tmp_path):
    arguments = "serve", f"--port={cluster.port}"
    server = Supervisor(cluster, tmp_path, *arguments, env={"HWE_MISSPELT": "1"})
    server.wait_for("The API is at")
    assert (server.log.count("The API is at"), server.log.count("HWE_MISSPELT")) == (1, 1)
    eventually(lambda: server.metric("hwe_workers") == {None: 2})
    assert server.metric("process_cpu_seconds_total").keys() == {"1", "2"}
    with cluster.client() as client:
        run_id = client.submit("echo")["workflow_run_id"]

    def say(word):
        with cluster.client() as client:  # on a new connection
            assert client.update(run_id, "say", word) == word

    first, second = server.children
    first.kill()
    say("the second serves")
    assert server.probe("/readyz").text == "ready"
    server.wait_for(f"(pid {first.pid}) was killed by signal 9").wait_for("is ready.")
    second.kill()
    say("the first's replacement serves")
    eventually(lambda: server.metric("hwe_process_restarts_total") == {None: 2})
    eventually(lambda: server.metric("hwe_processes") == {None: 2})

    children = server.children
    with cluster.client() as client:
        run_id = client.submit("slow")["workflow_run_id"]
    eventually((tmp_path / "began").exists)
    server.popen.send_signal(signal.SIGINT)
    eventually(lambda: server.probe("/readyz").text == "stopping")
    assert server.probe("/livez").text == "alive"
    (tmp_path / "go").touch()
    assert server.popen.wait(PATIENCE) == 0
    assert all(map(has_ended, children))
    assert cluster.sql("select status from runs where id = $1", run_id)[0][0] == "completed"


def test_a_mistake_at_the_start_is_shown_once(cluster, tmp_path):
    (tmp_path / "broken").touch()
    worker = Supervisor(cluster, tmp_path, "worker")
    assert worker.popen.wait(PATIENCE) == 1
    assert worker.log.count("RuntimeError: the import is broken") == 1


def test_a_crash_loop_is_reported_and_ends_the_supervisor(cluster, tmp_path):
    worker = Supervisor(cluster, tmp_path, "worker").wait_for("The worker is ready")
    (tmp_path / "broken").touch()
    for child in worker.children:
        child.kill()
    worker.wait_for("This is a crash loop")
    assert worker.popen.wait(PATIENCE) == 1
    assert "No process is left" in worker.log


def test_a_killed_supervisor_leaves_no_process_and_no_database_behind(cluster, tmp_path):
    worker = Supervisor(cluster, tmp_path, "worker", env={"HWE_DATABASE_URL": ""})
    worker.wait_for("The worker is ready")
    frozen = worker.children[0]
    frozen.suspend()
    try:
        assert worker.probe("/readyz").text == "ready"
        assert worker.probe("/livez").text.startswith("no answer from process")
    finally:
        frozen.resume()
    descendants = psutil.Process(worker.pid).children(recursive=True)
    assert any(each.name() == "postgres" for each in descendants)
    worker.kill()
    eventually(lambda: all(map(has_ended, descendants)))
