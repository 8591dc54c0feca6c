"""The workflows that only Temporal's tests run."""

import asyncio
import os
from datetime import date, timedelta
from functools import partial
from math import inf

from highway_engine import Context, Retry, tool, workflow
from highway_engine.core.pending_approval import PendingApproval
from tests.runtime.workflows import Fare, echo, note, note_and_wait


async def describe(day: date, *fares: Fare):
    return [type(value).__name__ for value in (day, *fares)]


@workflow
async def travels(ctx: Context, what):
    day, fare = date(2031, 5, 4), Fare(price=1, day=date(2031, 5, 4))
    calls = {
        "annotated": (describe, day, fare, fare),
        "closure": (lambda: what,),
        "partial": (partial(lambda value: value, 1),),
        "method": (fare.model_dump_json,),
        "unannotated": (echo, day),
        "unstorable": (echo, object()),
    }
    return await ctx.step("travel", *calls[what])


async def measure(text: str):
    return len(text)


@workflow
async def weighs(ctx: Context):
    while True:
        event = await ctx.wait_for_event("weigh", "snapshot")
        if event.name == "snapshot":
            await ctx.snapshot()
        await event.reply([await ctx.step("measure", measure, event.payload), event.payload])
        await ctx.step("rest", echo, None)  # whose activity carries the large reply


@workflow
async def confides(ctx: Context):
    await ctx.step("tell", measure, "shown in the log")
    await ctx.step("confide", measure, "kept from the log", logged_input=None)
    await ctx.wait_for_event("never")


@workflow
async def asks_across_snapshots(ctx: Context):
    key, snapshots = ctx.restored or ((await ctx.request_approval("Go on?")).key, 0)
    if snapshots < 2:
        await ctx.wait_for_event("snapshot")
        await ctx.snapshot([key, snapshots + 1])
    return (await PendingApproval(ctx, key).decision()).status


@workflow
async def snapshots_when_paused(ctx: Context, path):
    if ctx.restored is None:
        await ctx.step("work", note_and_wait, path, "work")
        await ctx.snapshot("worked")
    return await ctx.step("echo", echo, "resumed")


@workflow
async def extreme(ctx: Context):
    forever = Retry(attempts=inf, max_delay=inf)
    await ctx.step("🛫" * 255, echo, 1, retry=forever, timeout=inf)
    await ctx.step("$record", echo, 2)
    return (await ctx.wait_for_event("go", timeout=timedelta(days=500 * 365))).payload


@workflow
async def never_snapshots(ctx: Context):
    while True:
        await ctx.step("echo", echo, 1)


@workflow
async def inflates(ctx: Context):
    while True:
        event = await ctx.wait_for_event("inflate")
        await event.reply("x" * event.payload)


@workflow
async def relays(ctx: Context, short):
    while True:
        event = await ctx.wait_for_event("say")
        for _ in range(3):
            await ctx.step("echo", echo, event.payload, short=short)
        await event.reply(event.payload)


@tool(short=True)
async def quick() -> int:
    """Answers at once."""
    return 1


@tool
async def plain() -> int:
    """Is not marked."""
    return 2


@workflow
async def dawdles(ctx: Context, path):
    return await ctx.step("work", note_and_wait, path, "work", short=True)


@workflow
async def spins(ctx: Context):
    while True:
        await ctx.step("echo", echo, 1, short=True)


@workflow
async def remarked(ctx: Context):
    await ctx.step("one", echo, 1, short=not os.environ.get("RELEASE"))
    await ctx.step("two", echo, 2, short=bool(os.environ.get("RELEASE")))
    await ctx.wait_for_event("never")


async def crash_once(path):
    if note(path, "crash") == 1:
        os._exit(9)


@workflow
async def pays_in_time(ctx: Context, path):
    """What it does depends on the time, and on whether `abort` comes before the payment."""
    abort = asyncio.create_task(ctx.wait_for_event("abort"))
    await ctx.wait_for_event("go")
    if os.environ.get("RELEASE"):
        return await ctx.step("skip", echo, "skipped", short=True)
    at = await ctx.step("time", echo, ctx.now().isoformat(), short=True)
    await ctx.emit_event("deciding", abort.done())
    if not abort.done():
        await ctx.step("pay", note, path, "pay", short=True)
    await ctx.step("crash", crash_once, path, short=True)
    await abort
    return at


@workflow
async def pays_either_way(ctx: Context, path):
    await ctx.step("card", echo, "quote", short=True)
    way = "bank" if os.environ.get("RELEASE") and ctx.patched("bank") else "card"
    await ctx.step(way, note, path, way, short=True, repeatable=False)
    await ctx.step("crash", crash_once, path, short=True)


@workflow
async def hurries(ctx: Context):
    return await ctx.step("echo", echo, 1, short=True)


@workflow
async def delegates(ctx: Context):
    return await ctx.child(hurries)
