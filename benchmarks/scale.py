"""Long conversations, many idle ones, streams, a flood, failover and start-up."""

import asyncio
import random
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from datetime import datetime

from benchmarks.site import Highway, Site, megabytes
from benchmarks.workloads import WIDTH, Figures, closed_loop, milliseconds, turn_latency

_LOG_BYTES = "select sum(pg_column_size(events.*)) from events where run_id = $1"
_LOUD_EVENTS = "select sum(last_seq) from runs where tenant_id = 'loud'"
_CONNECTIONS = "select count(*) - 1 from pg_stat_activity where backend_type = 'client backend'"
_TRANSACTIONS = "select xact_commit from pg_stat_database where datname = current_database()"


async def long_workflow(site: Site) -> Figures:
    """Turn 5,000 of a Python workflow against turn 50, warm and cold."""
    return await _long_conversation(site, Highway.open, Highway.turn)


async def long_agent(site: Site) -> Figures:
    """Turn 5,000 of an agent with an 8,192-token window against turn 50, warm and cold."""
    await site.start_model()
    site.env["HWE_CONTEXT_TOKENS"] = "8192"
    return await _long_conversation(site, Highway.open_agent, Highway.agent_turn)


async def _long_conversation(
    site: Site,
    open_chat: Callable[[Highway], Awaitable[str]],
    turn: Callable[[Highway, str], Awaitable[object]],
) -> Figures:
    """Each figure is a median of 100 turns, which spans whole cycles of snapshots."""
    server = await site.serve()
    client = await site.client()
    old, figures = await open_chat(client), {}
    for n in range(1, 4951):
        await turn(client, old)
        if n in (500, 4950):
            figures[f"bytes_per_turn_to_{n}"] = await site.sql(_LOG_BYTES, old) / n
    for kind in ("warm", "cold"):
        young = await open_chat(client)
        pairs = [
            [await milliseconds(turn(client, run_id)) for run_id in (young, old)]
            for _ in range(100)
        ]
        for age, times in zip((50, 5000), zip(*pairs, strict=True), strict=True):
            figures[f"{kind}_turn_{age}_ms"] = statistics.median(times)
        server.terminate()
        server.wait()
        server = await site.serve(HWE_IDLE_RUNS="0")  # now every turn loads and replays its run
    return figures


async def idle(site: Site) -> Figures:
    """What 100,000 waiting conversations cost."""
    server = await site.serve()
    client = await site.client()

    async def cost(label: str) -> Figures:
        latency = await turn_latency(client, 300)
        await asyncio.sleep(11)  # PostgreSQL's counters lag by up to ten seconds
        before = await site.sql(_TRANSACTIONS)
        await asyncio.sleep(10)
        queries = (await site.sql(_TRANSACTIONS) - before) / 10
        return {
            f"{label}_turn_ms": latency,
            f"{label}_queries_per_s": queries,
            f"{label}_megabytes": megabytes(server),
        }

    async def open_many() -> None:
        for _ in range(100_000 // 50):
            await client.open()

    figures = await cost("none")
    await asyncio.gather(*(open_many() for _ in range(50)))
    await site.sql("vacuum analyze")
    await site.sql("checkpoint")
    return figures | await cost("idle")


async def open_streams(site: Site) -> Figures:
    """The memory and the connections that 5,000 open streams take."""
    streams = 5000
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = await site.serve("--no-worker")
    client = await site.client()
    urls = [f"{client.url}/workflows/{await client.open()}/events/stream" for _ in range(streams)]
    before, responses = megabytes(server), []
    for start in range(0, streams, 100):
        responses += await asyncio.gather(*map(client.http.get, urls[start : start + 100]))
    for response in responses:
        await response.content.readuntil(b"workflow_started")
    return {
        "kilobytes_each": (megabytes(server) - before) * 1000 / streams,
        "database_connections": await site.sql(_CONNECTIONS),
    }


async def flood(site: Site) -> Figures:
    """One tenant's turn while another keeps 64 turns, or 64 new runs, in flight."""
    await site.serve()
    quiet, loud = await site.client("quiet"), await site.client("loud")
    figures = {"quiet_turn_ms": await turn_latency(quiet, 200)}
    for kind in ("turn", "job"):
        flooder = site.python("benchmarks.scale", loud.url, loud.token, kind)
        await asyncio.sleep(3)
        before, start = await site.sql(_LOUD_EVENTS), time.perf_counter()
        figures[f"under_{kind}s_ms"] = await turn_latency(quiet, 200)
        written = float(await site.sql(_LOUD_EVENTS) - before)
        figures[f"{kind}_events_per_s"] = written / (time.perf_counter() - start)
        if flooder.poll() is not None:
            raise RuntimeError("The flood ended early.")
        flooder.kill()
    return figures


async def _keep_flooding(url: str, token: str, kind: str) -> None:
    client = Highway(url, token)
    chats = [await client.open() for _ in range(WIDTH)]
    await closed_loop(
        lambda lane, n: client.job() if kind == "job" else client.turn(chats[lane]), 120
    )


async def takeover(site: Site) -> Figures:
    """From `kill -9` of a worker in a step to that step's start on another."""
    await site.serve("--no-worker")
    client = await site.client()
    workers, seconds = {}, []
    for _ in range(20):
        while len(workers) < 2:
            worker = site.worker()
            workers[worker.pid] = worker
        await site.wait_for_workers(2)
        # Workers poll for dead peers. A fixed pause would always meet the same phase of that.
        await asyncio.sleep(1 + random.random())
        path = f"/workflows/{(await client.start('victim'))['workflow_run_id']}"
        while not (steps := (await client.call("GET", f"{path}/steps"))["steps"]):
            await asyncio.sleep(0.01)
        killed_at = time.time()
        workers.pop(int(steps[0]["worker"].rpartition(":")[2])).kill()
        await client.call("GET", f"{path}?wait=30")
        again = (await client.call("GET", f"{path}/steps"))["steps"][0]["attempts"][1]
        seconds.append(datetime.fromisoformat(again["started_at"]).timestamp() - killed_at)
    return {"median_ms": statistics.median(seconds) * 1000, "worst_ms": max(seconds) * 1000}


async def start_up(site: Site) -> Figures:
    """`hwe --help`, and `hwe serve` until it is healthy with a new embedded database."""
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "highway_engine", "--help"], capture_output=True, check=True
    )
    help_ms = (time.perf_counter() - start) * 1000
    serving = site.serve(HWE_DATABASE_URL="", HWE_DATA_DIR=str(site.folder / "new"))
    start = time.perf_counter()
    server = await serving
    serve_ms = (time.perf_counter() - start) * 1000
    server.terminate()
    server.wait()
    return {"help_ms": help_ms, "serve_ms": serve_ms}


if __name__ == "__main__":
    asyncio.run(_keep_flooding(*sys.argv[1:]))
