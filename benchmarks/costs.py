"""What one turn costs each part of an installation. These are counts and CPU time, not speeds.

Turns go one at a time, so that no two share a commit, but for the busy turns of 64 conversations.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial

import aiohttp
import psutil

from benchmarks.on_temporal import ShortSteps
from benchmarks.site import Site, cpu_seconds
from benchmarks.workloads import WIDTH, Figures
from highway_engine.store.database.pool import fresh_session
from highway_engine.store.embedded import postmaster_pid
from highway_engine.store.scheduling.worker_leases import WorkerLease
from highway_engine.store.store import Store

TURNS = 30
IDLE_SECONDS = 5
SETTLE_SECONDS = 1.5  # Temporal publishes its counters every second
PROBES = 1000
LONG_STEP_SECONDS = 20

Meter = Callable[[], Awaitable[Figures]]


async def native_costs(site: Site) -> Figures:
    """Commits, log bytes and CPU for a turn, a job of ten steps and an agent turn."""
    return await _costs(site, [])


async def temporal_costs(site: Site) -> Figures:
    """The same on Temporal, with its billable actions, and for short steps and a long one."""
    site.env["HWE_TEMPORAL_ADDRESS"] = await site.start_temporal()
    (server,) = (each for each in psutil.Process().children() if each.name() == "temporal")
    while not (found := re.search(r"http://\S+/metrics", (site.folder / "log").read_text())):
        await asyncio.sleep(0.1)
    url = found[0]

    async def temporal() -> Figures:
        return {"temporal_cpu_ms": cpu_seconds(server.pid) * 1000, "actions": await _actions(url)}

    figures = await _costs(site, [temporal])
    client = await site.client()
    spent, _ = await _spent([temporal], client.start("slow", wait=30, seconds=LONG_STEP_SECONDS))
    return figures | {f"{LONG_STEP_SECONDS} s step actions": spent["actions"]}


async def fleet_costs(site: Site) -> Figures:
    """PostgreSQL's CPU for what grows with the number of workers, which only sessions stand for."""
    async with Store.open(site.database_url, str):
        pass  # which prepares the database
    postmaster, figures = postmaster_pid(site.folder), {}
    async with AsyncExitStack() as stack:
        workers: list[tuple[WorkerLease, int]] = []
        for size in (1, 10, 100):
            while len(workers) < size:
                session = await stack.enter_async_context(fresh_session(site.database_url))
                await session.add_listener("probe", lambda *_: None)
                lease = WorkerLease(session, "probe")
                workers.append((lease, await lease.register("native", None, 0)))
            lease, own_id = workers[0]
            for name, once in {
                "check of peers": partial(lease.peers, own_id),
                "notification": partial(lease.session.execute, "notify probe"),
            }.items():
                before = cpu_seconds(postmaster)
                for _ in range(PROBES):
                    await once()
                spent = cpu_seconds(postmaster) - before
                figures[f"{name} cpu_ms, {size} workers"] = spent * 1000 / PROBES
    return figures


async def _actions(url: str) -> float:
    """The server counts them itself, for those who plan a move to Temporal Cloud."""
    async with aiohttp.ClientSession() as http, http.get(url) as response:
        lines = (await response.text()).splitlines()
    counters = [line for line in lines if line.startswith("action{") and '"default"' in line]
    return sum(float(line.split()[-1]) for line in counters)


async def _costs(site: Site, others: list[Meter]) -> Figures:
    await site.start_model()
    engine, client = await site.serve(), await site.client()
    postmaster = postmaster_pid(site.folder)

    async def own() -> Figures:
        # A transaction gets an id only if it writes.
        commits = await site.sql("select pg_snapshot_xmax(pg_current_snapshot())::text::bigint")
        return {
            "commits": commits,
            "wal_bytes": float(await site.sql("select pg_current_wal_lsn() - '0/0'")),
            "postgres_cpu_ms": cpu_seconds(postmaster) * 1000,
            "engine_cpu_ms": cpu_seconds(engine.pid) * 1000,
        }

    short = ShortSteps(client)
    workloads = {
        "turn": partial(client.turn, await client.open()),
        "job": client.job,
        "agent turn": partial(client.agent_turn, await client.open_agent()),
    }
    if others:
        workloads |= {"short turn": partial(short.turn, await short.open()), "short job": short.job}
    idle, idle_seconds = await _spent([own, *others], asyncio.sleep(IDLE_SECONDS))
    del idle["wal_bytes"]  # next to none, but for the odd burst of autovacuum
    figures = {f"idle {cost} a second": idle[cost] / idle_seconds for cost in idle}

    async def measure(name: str, work: Awaitable[object], count: int) -> None:
        """What the work adds to the costs of an idle installation."""
        spent, seconds = await _spent([own, *others], work)
        for cost, amount in spent.items():
            anyway = idle.get(cost, 0) * seconds / idle_seconds
            figures[f"{name} {cost}"] = (amount - anyway) / count

    for name, once in workloads.items():
        await once()
        await measure(name, _repeat(once), TURNS)
    if not others:
        turns = [partial(client.turn, await client.open()) for _ in range(WIDTH)]
        await measure("busy turn", _together(turns), WIDTH * TURNS)
    return figures


async def _repeat(once: Callable[[], Awaitable[object]]) -> None:
    for _ in range(TURNS):
        await once()


async def _together(lanes: Sequence[Callable[[], Awaitable[object]]]) -> None:
    await asyncio.gather(*map(_repeat, lanes))


async def _spent(meters: list[Meter], work: Awaitable[object]) -> tuple[Figures, float]:
    """How far the meters have moved over the work, and in how many seconds."""
    await asyncio.sleep(SETTLE_SECONDS)
    before, began = await _read(meters), time.monotonic()
    await work
    await asyncio.sleep(SETTLE_SECONDS)
    after = await _read(meters)
    return {cost: after[cost] - before[cost] for cost in after}, time.monotonic() - began


async def _read(meters: list[Meter]) -> Figures:
    return {name: value for meter in meters for name, value in (await meter()).items()}
