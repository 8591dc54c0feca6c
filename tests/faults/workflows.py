"""Workflows for the faults that those in `tests.runtime.workflows` do not reach."""

import asyncio
import os
import time

from highway_engine import Agent, Context, Limit, current_step, tool, workflow
from highway_engine.core.events import LogEvent
from tests.runtime.workflows import echo, note, note_and_wait

RELEASE = os.environ.get("RELEASE", "old")


@workflow
async def snapshots_after_step(ctx: Context, path):
    if ctx.restored is None:
        await ctx.step("work", note_and_wait, path, "work")
        await ctx.snapshot("worked")
    await ctx.wait_for_event("never")


async def talk_until_released(path):
    """Writes to the log without a break, so that it has something to say the moment it thaws."""
    waiting = asyncio.create_task(note_and_wait(path))
    try:
        while not waiting.done():
            await current_step().emit(LogEvent.custom("said", {"pid": os.getpid()}))
            await asyncio.sleep(0.05)
    finally:
        waiting.cancel()
    return os.getpid()


@workflow
async def talkative(ctx: Context, path):
    pid = await ctx.step("talk", talk_until_released, path)
    await ctx.wait_for_event("end")
    return pid


async def stream_tokens(count, per_second):
    began = time.monotonic()
    for number in range(count):
        await asyncio.sleep(began + number / per_second - time.monotonic())
        await current_step().emit(LogEvent.custom("token", number))


@workflow
async def streaming(ctx: Context, count, per_second):
    await ctx.wait_for_event("go")
    await ctx.step("stream", stream_tokens, count, per_second)


@tool(confirm=True)
def reserve(flight_id: str) -> str:
    """Book one flight."""
    note(os.environ["NOTES"], flight_id)
    return "booked"


@tool
def weather(city: str) -> str:
    """Tell the weather."""
    return "fair"


clerk = Agent(
    "clerk",
    "You book flights." if RELEASE == "old" else "You book flights, briskly.",
    tools=[reserve] if RELEASE == "old" else [weather, reserve],
    ends_after=["reserve"],
)


async def moved_note(path):
    return await note_and_wait(path, "moved")


if RELEASE == "old":

    async def first_note(path):
        return await note_and_wait(path, "first")


@workflow
async def refactored(ctx: Context, path):
    return await ctx.step("note", first_note if RELEASE == "old" else moved_note, path)


@workflow
async def desk(ctx: Context):
    """Later releases have a new prompt and one more tool, and have lost a step."""
    if RELEASE == "old" or (RELEASE == "patched" and not ctx.patched("no-greeting")):
        await ctx.step("greet", echo, "hello")
    return (await clerk.chat(ctx))["response"]


@workflow
async def pays_a_set(ctx: Context, path):
    for payee in {"ida", "jon", "kim", "lee"}:
        await ctx.step("pay", note, path, payee, repeatable=False)
        await ctx.wait_for_event("next")


@workflow
async def takes_orders(ctx: Context, path, per_hour=None):
    rate = per_hour and Limit(per_hour, per=3600)
    while True:
        order = await ctx.wait_for_event("order")
        await ctx.step("pay", note, path, order.payload, repeatable=False, rate=rate)
        await order.reply("paid")


@workflow
async def tally(ctx: Context):
    """Each message is taken, answered and left behind a snapshot, with no step between."""
    heard = ctx.restored or []
    event = await ctx.wait_for_event("say")
    await event.reply(heard := [*heard, event.payload])
    await ctx.snapshot(heard)
