"""Workflows that hold megabytes as they wait, each in another way."""

import gc
import os
from weakref import WeakValueDictionary

from highway_engine import Context, workflow

MEGABYTE = 2**20

_contexts = WeakValueDictionary()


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
    copy = vars(ctx).setdefault("copy", os.urandom(8).hex())
    _contexts[copy] = ctx
    return copy


@workflow
async def copies_in_memory(ctx: Context) -> list[str]:
    """Looks without waking the runs, which would make them the last to leave."""
    gc.collect()
    return list(_contexts)
