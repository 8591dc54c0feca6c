"""Highway Engine beside its peers, each on a fresh PostgreSQL of the same build and settings."""

import json
import statistics
import subprocess
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs, urlsplit

import aiohttp

from benchmarks.peers.install import peer_python
from benchmarks.peers.restate import start_restate
from benchmarks.site import ROOT, Site, free_port, wait_for_port
from benchmarks.workloads import (
    TEXT,
    WIDTH,
    Engine,
    Figures,
    closed_loop,
    expect,
    measure,
    measure_agent,
    turn_latency,
)

ROUNDS = 15


async def highway(site: Site) -> Figures:
    """Turns, steps and agent turns on `hwe serve`."""
    await site.start_model()
    await site.serve()
    client = await site.client()
    return await measure(client) | await measure_agent(client)


async def highway_split(site: Site) -> Figures:
    """The same, with the API and the worker as separate processes."""
    await site.start_model()
    await site.serve("--no-worker")
    site.worker()
    await site.wait_for_workers(1)
    client = await site.client()
    return await measure(client) | await measure_agent(client)


async def highway_remote(site: Site) -> Figures:
    """`hwe serve` with about 2 ms of delay to the database."""
    folder = parse_qs(urlsplit(site.database_url).query)["host"][0]
    site.python("benchmarks.delay", str(port := free_port()), f"{folder}/.s.PGSQL.5432")
    await wait_for_port(port)
    await site.serve(HWE_DATABASE_URL=f"postgresql://postgres@127.0.0.1:{port}/postgres")
    return await measure(await site.client())


async def restate(site: Site) -> Figures:
    """Restate, on its own store."""
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        return await measure(await start_restate(site, http))


async def against_restate(site: Site) -> Figures:
    """Our figures over Restate's, taking turns a second at a time, for a machine that is noisy."""
    await site.serve()
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        engines = await site.client(), await start_restate(site, http)
        ours, theirs = [await _bursts(engine) for engine in engines]
        ratios = {}
        for name in ours:
            rounds = [await ours[name]() / await theirs[name]() for _ in range(ROUNDS)]
            ratios[name] = statistics.median(rounds)
        return ratios


async def _bursts(engine: Engine) -> dict[str, Callable[[], Awaitable[float]]]:
    chats = [await engine.open() for _ in range(WIDTH)]
    return {
        "latency": lambda: turn_latency(engine),
        "turns": lambda: closed_loop(lambda lane, n: expect(engine.turn(chats[lane], n), TEXT), 1),
        "steps": lambda: closed_loop(lambda lane, n: expect(engine.job(), TEXT), 1),
    }


async def temporal(site: Site) -> Figures:
    """Temporal's development server, on SQLite."""
    return run_peer("temporal", await site.start_temporal(), "local")


async def dbos(site: Site) -> Figures:
    """DBOS."""
    return run_peer("dbos", site.database_url)


async def absurd(site: Site) -> Figures:
    """Absurd. Its installer needs `psql` on PATH."""
    return run_peer("absurd", site.database_url)


async def langgraph(site: Site) -> Figures:
    """LangGraph with its PostgreSQL checkpointer."""
    await site.start_model()
    return run_peer("langgraph", site.database_url, site.model_url)


def run_peer(name: str, *arguments: str) -> Figures:
    command = [peer_python(), "-m", f"benchmarks.peers.{name}", *arguments]
    return json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])
