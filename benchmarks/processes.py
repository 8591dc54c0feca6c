"""One process against two behind the same port, and what a limit on a step costs."""

import asyncio
import statistics

import psutil

from benchmarks.site import WORKFLOWS, Site
from benchmarks.workflows import echo
from benchmarks.workloads import (
    TEXT,
    WIDTH,
    Figures,
    closed_loop,
    expect,
    milliseconds,
    turn_latency,
)
from highway_engine import Context, Limit, workflow

_IMPORT = f"--import={__name__}"

# Steps that wait in another key's queue. They belong to no run, and are never called.
_BACKLOG = """
insert into step_permits (run_id, step_id, queue, slots, rate_bucket)
select gen_random_uuid(), 'echo:1', key, 1, key
from (select gen_random_uuid() as key) one, generate_series(1, 100000)
"""


async def compute() -> int:
    """A few milliseconds of Python, as parsing or validation would take."""
    return sum(n * n for n in range(40_000))


@workflow
async def busy(ctx: Context) -> None:
    for _ in range(5):
        await ctx.step("compute", compute)


@workflow
async def limited(ctx: Context, slots: int = 0, per_second: int = 0) -> None:
    concurrency = Limit(slots) if slots else None
    rate = Limit(per_second, per=1) if per_second else None
    for _ in range(10):
        await ctx.step("echo", echo, TEXT, concurrency=concurrency, rate=rate)


async def processes(site: Site) -> Figures:
    """`hwe serve --processes 1` against 2, with no-op steps and with steps that compute."""
    figures: Figures = {}
    for count in 1, 2:
        figures |= {f"{name}_{count}": value for name, value in (await _of(site, count)).items()}
    return figures


async def _of(site: Site, count: int) -> Figures:
    server = site.python(
        "highway_engine",
        "serve",
        f"--port={site.port}",
        f"--processes={count}",
        *WORKFLOWS,
        _IMPORT,
    )
    await site.wait_for_workers(count)
    client = await site.client()
    # Opened together, so that they take their own connections, and spread over the processes.
    chats = await asyncio.gather(*(client.open() for _ in range(WIDTH)))
    figures = {
        "turns_per_s": await closed_loop(lambda lane, n: expect(client.turn(chats[lane]), TEXT)),
        "steps_per_s": await closed_loop(lambda lane, n: expect(client.job(), TEXT)) * 10,
        "busy_steps_per_s": await closed_loop(lambda lane, n: client.start("busy", wait=30)) * 5,
        "turn_ms": await turn_latency(client),
    }
    seconds = [sum(each.cpu_times()[:2]) for each in psutil.Process(server.pid).children()]
    server.terminate()
    server.wait()
    return figures | {"busiest_percent": max(seconds) / sum(seconds) * 100}


async def step_limits(site: Site) -> Figures:
    """Steps a second under a limit: one that is never reached, ten slots, and 200 a second."""
    await site.serve(_IMPORT)
    client = await site.client()

    async def steps_per_second(**limits: object) -> float:
        return await closed_loop(lambda lane, n: client.start("limited", wait=60, **limits)) * 10

    async def step_milliseconds() -> float:
        times = [await milliseconds(client.start("limited", wait=60, slots=1)) for _ in range(20)]
        return statistics.median(times) / 10

    figures = {
        "no_limit": await steps_per_second(),
        "unreached_limit": await steps_per_second(slots=1000),
        "ten_slots": await steps_per_second(slots=10),
        "rate_of_200": await steps_per_second(per_second=200),
    }
    figures["step_ms"] = await step_milliseconds()
    await site.sql(_BACKLOG)
    return figures | {"step_beside_100_000_ms": await step_milliseconds()}
