"""Absurd, with four worker loops that poll every 2 ms. Argument: the database's URL.

Replies are handed back in memory, which is its best case.
"""

import asyncio
import itertools
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from uuid import uuid4

import uvloop
from absurd_sdk import AsyncAbsurd, AsyncTaskContext

from benchmarks.workloads import TEXT, measure, report_and_exit

replies: defaultdict[str, asyncio.Queue[str]] = defaultdict(asyncio.Queue)


async def echo() -> str:
    return TEXT


async def reply(ctx: AsyncTaskContext, name: str, text: str) -> None:
    await ctx.emit_event(name, text)
    replies[name].put_nowait(text)


def application() -> AsyncAbsurd:
    app = AsyncAbsurd(sys.argv[1])

    @app.register_task(name="chat")
    async def chat(run: str, ctx: AsyncTaskContext) -> None:
        for n in itertools.count():
            text = await ctx.await_event(f"{run}:user:{n}")
            for _ in range(3):
                await ctx.step("echo", echo)
            await ctx.step("reply", partial(reply, ctx, f"{run}:reply:{n}", text))

    @app.register_task(name="job")
    async def job(run: str, ctx: AsyncTaskContext) -> None:
        for _ in range(10):
            text = await ctx.step("echo", echo)
        replies[run].put_nowait(text)

    return app


class Absurd:
    def __init__(self, app: AsyncAbsurd) -> None:
        self._app = app

    async def open(self) -> str:
        await self._app.spawn("chat", run := str(uuid4()))
        return run

    async def turn(self, run: str, n: int) -> str:
        await self._app.emit_event(f"{run}:user:{n}", TEXT)
        return await replies[f"{run}:reply:{n}"].get()

    async def job(self) -> str:
        await self._app.spawn("job", run := str(uuid4()))
        return await replies[run].get()


async def main() -> None:
    client = application()
    await client.create_queue()
    async with asyncio.TaskGroup() as workers:
        for _ in range(4):
            workers.create_task(application().start_worker(concurrency=16, poll_interval=0.002))
        report_and_exit(await measure(Absurd(client)))


absurdctl = Path(sys.executable).with_name("absurdctl")
subprocess.run([absurdctl, "init", "-d", sys.argv[1]], check=True, stdout=subprocess.DEVNULL)
uvloop.run(main())
