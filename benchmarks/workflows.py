"""What the benchmarks run on Highway Engine."""

import asyncio

from benchmarks.workloads import TEXT
from highway_engine import Context, current_step, tool, workflow

AGENT = {
    "name": "assistant",
    "tasks": {
        "chat": {
            "task_id": "chat",
            "operator_type": "agent",
            "instructions": "You tell the weather.",
            "tools": [{"name": "weather", "function": "weather"}],
        }
    },
}


@tool
async def weather(city: str) -> str:
    """Look up the weather."""
    return "sunny"


async def echo(text: str) -> str:
    return text


@workflow
async def chat(ctx: Context, short: bool = False) -> None:
    while not ctx.snapshot_due:
        event = await ctx.wait_for_event("user_message")
        text = event.payload["message"]
        for _ in range(3):
            text = await ctx.step("echo", echo, text, short=short)
        await event.reply(text)
    await ctx.snapshot()


@workflow
async def job(ctx: Context, steps: int = 10, short: bool = False) -> str:
    for _ in range(steps):
        text = await ctx.step("echo", echo, TEXT, short=short)
    return text


@workflow
async def fan_out(ctx: Context, width: int) -> None:
    await asyncio.gather(*(ctx.step("echo", echo, TEXT) for _ in range(width)))


@workflow
async def family(ctx: Context, children: int) -> None:
    await asyncio.gather(*(ctx.child(job, steps=1) for _ in range(children)))


@workflow
async def slow(ctx: Context, seconds: float) -> None:
    await ctx.step("sleep", sleep, seconds)


async def sleep(seconds: float) -> None:
    await asyncio.sleep(seconds)


async def produce(size: int) -> str:
    return "x" * size


@workflow
async def large(ctx: Context, size: int) -> str:
    return await ctx.step("produce", produce, size)


async def hang_once() -> None:
    if current_step().attempt == 1:
        await asyncio.Event().wait()


@workflow
async def victim(ctx: Context) -> None:
    await ctx.step("hang_once", hang_once)
