"""`hwe serve --reload` under a live run."""

import psutil

from tests.rig import eventually
from tests.rig.cluster import Process

SOURCE = """
from highway_engine import workflow

def answer():
    return %r

@workflow
async def talk(ctx):
    while True:
        event = await ctx.wait_for_event("say")
        await event.reply(await ctx.step("answer", answer))
"""


def test_each_change_that_starts_takes_over_the_live_runs(cluster, tmp_path):
    file = tmp_path / "flows.py"
    file.write_text(SOURCE % "one")
    arguments = ["serve", "--reload", f"--port={cluster.port}", f"--import={file}"]
    server = Process(arguments, cluster.env, tmp_path / "log")
    cluster.processes.append(server)
    server.wait_for("The API is at")
    with cluster.client() as client:
        run_id = client.submit("talk")["workflow_run_id"]
        assert client.update(run_id, "say") == "one"

        file.write_text("def broken(:")
        server.wait_for("still serves")
        assert "SyntaxError" in server.log
        assert client.update(run_id, "say") == "one"

        file.write_text(SOURCE % "two")
        eventually(lambda: client.update(run_id, "say") == "two")
    eventually(lambda: server.log.count("The API is at") >= 2)
    children = psutil.Process(server.pid).children()
    assert server.stop() == 0
    assert not any(child.is_running() for child in children)
