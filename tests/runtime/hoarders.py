"""Workflows that hold megabytes as they wait, each in another way."""

import os

from highway_engine import Context, workflow

MEGABYTE = 2**20


def fetch(size: int) -> str:
    return "x" * size


@workflow
async def hoards(ctx: Context, way: str, size: int, text: str = "") -> int:
    if way == "result":
        text = await ctx.step("fetch", fetch, size)
    elif way == "variable":
        ctx.set_variable("text", fetch(size))
    elif way == "built":
        text = [{"row": str(number)} for number in range(size // 250)]
    while (event := await ctx.wait_for_event("which_copy", "end")).name != "end":
        await event.reply(copy_of(ctx))
    return len(text)


def copy_of(ctx: Context) -> str:
    """Differs once the run has been dropped from memory and replayed."""
    return vars(ctx).setdefault("copy", os.urandom(8).hex())
