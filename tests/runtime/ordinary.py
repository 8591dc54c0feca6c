"""Workflows written as any async program would be."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass

import anyio

from highway_engine import Context, current_context, workflow


@dataclass
class Customer:
    name: str


customer = ContextVar("customer")
attempt = ContextVar("attempt", default=0)


async def echo(value):
    return value


async def slow_to_stop():
    try:
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(0.1)


async def hang():
    await asyncio.sleep(600)


@workflow
async def standard_timers(ctx: Context):
    start, timed_out = asyncio.get_running_loop().time(), []
    await asyncio.sleep(0.1)
    for name, wait in (("step", ctx.step("hang", hang)), ("event", ctx.wait_for_event("never"))):
        try:
            await asyncio.wait_for(wait, 0.1)
        except TimeoutError:
            timed_out.append(name)
    async with asyncio.timeout(3600):
        sent = await ctx.wait_for_event("go")
    return [timed_out, sent.payload, asyncio.get_running_loop().time() - start >= 0.299]


@workflow
async def with_anyio(ctx: Context):
    seen = []

    async def branch(number):
        try:
            await ctx.step("echo", echo, number)
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                seen.append(await ctx.step("undo", echo, number, repeatable=False))

    async with anyio.create_task_group() as group:
        for number in range(6):
            group.start_soon(branch, number)
        await ctx.wait_for_event("go")
        group.cancel_scope.cancel()
    with anyio.move_on_after(0.2) as limit:
        await ctx.step("slow", slow_to_stop)
    try:
        with anyio.fail_after(0.1):
            await ctx.wait_for_event("never")
    except TimeoutError:
        await ctx.wait_for_event("end")
    return [sorted(seen), limit.cancelled_caught]


@workflow
async def impatient(ctx: Context):
    approval = await ctx.request_approval("Go on?")
    with anyio.move_on_after(0.1):
        await approval.decision()
    await ctx.wait_for_event("end")


def read_variables():
    attempt.set(attempt.get() + 1)
    return [customer.get().name, attempt.get()]


async def context_in_a_step():
    return current_context().run_id


@workflow
async def with_variables(ctx: Context):
    async def serve(name):
        customer.set(Customer(name))
        return await current_context().step("read", read_variables)

    attempt.set(5)
    return [await asyncio.gather(serve("Ada"), serve("Bo")), attempt.get()]


@workflow
async def misplaced(ctx: Context, what):
    if what == "context":
        await ctx.step("peek", context_in_a_step)
    elif what == "thread":
        await anyio.to_thread.run_sync(int)
    else:
        await asyncio.start_server(print, "127.0.0.1")
