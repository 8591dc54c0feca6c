"""A workflow whose step keeps every other thread of its worker from running."""

import ctypes

from highway_engine import Context, workflow
from tests.runtime.workflows import note


def hold_the_gil(path, seconds):
    note(path)
    ctypes.PyDLL(None).sleep(seconds)  # unlike CDLL, it keeps the GIL during a call
    return "done"


@workflow
async def greedy(ctx: Context, path, seconds):
    return await ctx.step("crunch", hold_the_gil, path, seconds, repeatable=False)
