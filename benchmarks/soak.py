"""Twenty minutes of steady, mixed work, to show leaks, bloat and drift."""

import asyncio
import statistics
import time

from benchmarks.site import Site, cpu_seconds, megabytes
from benchmarks.workloads import Figures, closed_loop, milliseconds
from highway_engine.store.embedded import postmaster_pid

PERIODS = 4
PERIOD_SECONDS = 300
LANES = 16
PAUSE_SECONDS = 0.2
TURNS_PER_CHAT = 120


async def soak(site: Site) -> Figures:
    """Chats, agents and jobs at about 75 requests a second, deleted a minute after they end."""
    await site.start_model()
    server = await site.serve(HWE_RETENTION_DAYS=str(1 / 1440))
    client = await site.client()
    chats: dict[int, str] = {}
    turns: list[float] = []

    async def work(lane: int, n: int) -> None:
        started = time.monotonic()
        if lane % 3 == 0:
            await client.job()
        else:
            is_agent = lane % 3 == 1
            if n % TURNS_PER_CHAT == 0:
                if lane in chats:
                    await client.call("POST", f"/workflows/{chats[lane]}/cancel")
                chats[lane] = await (client.open_agent() if is_agent else client.open())
            if is_agent:
                await client.agent_turn(chats[lane])
            else:
                turns.append(await milliseconds(client.turn(chats[lane])))
        await asyncio.sleep(started + PAUSE_SECONDS * (0.5 + lane / LANES) - time.monotonic())

    figures = {}
    pids = {"server": server.pid, "database": postmaster_pid(site.folder)}
    for period in range(1, PERIODS + 1):
        turns.clear()
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        requests = await closed_loop(work, PERIOD_SECONDS, LANES) * PERIOD_SECONDS
        minute = period * PERIOD_SECONDS // 60
        figures[f"turn_ms_at_{minute}"] = statistics.median(turns)
        for name, pid in pids.items():
            spent = cpu_seconds(pid) - before[name]
            figures[f"{name}_cpu_ms_at_{minute}"] = spent * 1000 / requests
        figures[f"server_megabytes_at_{minute}"] = megabytes(server)
        for table in ("runs", "events"):
            size = await site.sql("select pg_total_relation_size($1::text)", table)
            figures[f"{table}_megabytes_at_{minute}"] = size / 1e6
    return figures
