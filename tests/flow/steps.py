"""A workflow whose step notes when it begins and ends in a file, where tests look."""

import asyncio
import os
import time
from pathlib import Path

from highway_engine import Context, NonRetryable, Retry, workflow


def note(path, what, name):
    with Path(path).open("a") as file:
        file.write(f"{what} {name} {time.time()} {os.getpid()}\n")


async def work(path, name, hold):
    """With `hold`, it goes on until the test makes the file `path.name`."""
    note(path, "begin", name)
    await asyncio.sleep(0.01)
    while hold and not Path(f"{path}.{name}").exists():
        await asyncio.sleep(0.01)
    note(path, "end", name)
    if name.startswith("failing") and not Path(f"{path}.mended").exists():
        raise NonRetryable("It is broken.")
    return name


def declare(workflow_name, **flow):
    async def job(ctx: Context, path: str, name: str, customer: str = "acme", hold: bool = False):
        return await ctx.step("work", work, path, name, hold, retry=Retry(5, delay=0.01))

    job.__name__ = workflow_name
    return workflow(**flow)(job)
