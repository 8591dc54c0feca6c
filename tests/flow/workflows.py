"""Workflows with queues and limits."""

import asyncio

from highway_engine import Agent, Context, Limit, workflow
from tests.flow.steps import declare

plain = declare("plain")
on_gpu = declare("on_gpu", queue="gpu")
one_each = declare("one_each", concurrency=Limit(1, key="customer"))
two_each = declare("two_each", concurrency=Limit(2, key="customer"))
paced = declare("paced", rate=Limit(3, per=0.5, key="customer"))
paced_on_gpu = declare("paced_on_gpu", queue="gpu", rate=Limit(2, per=0.4))
hourly = declare("hourly", rate=Limit(1, per=3600, key="customer"), concurrency=Limit(1))
both = declare("both", concurrency=Limit(1, key="customer"), rate=Limit(4, per=0.3))
shadowed = declare("shadowed", concurrency=Limit(1))
by_plan = declare("by_plan", concurrency=Limit(1, key="context.plan"))

Agent("one_chat_each", "Be brief.", concurrency=Limit(1, key="run.user_id"))


@workflow
async def fan_out(ctx: Context, path: str, customer: str, count: int):
    return await asyncio.gather(
        *(ctx.child(two_each, path=path, name=f"c{n}", customer=customer) for n in range(count))
    )


@workflow
async def gpu_parent(ctx: Context, path: str):
    return await ctx.child(on_gpu, path=path, name="child")


@workflow(concurrency=Limit(2, key="customer"))
async def recursive(ctx: Context, customer: str, depth: int):
    return depth and await ctx.child(recursive, customer=customer, depth=depth - 1)
