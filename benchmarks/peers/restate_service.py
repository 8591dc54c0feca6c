"""The workloads as Restate's handlers. A conversation is a virtual object."""

import restate

chat = restate.VirtualObject("chat")
jobs = restate.Service("jobs")


async def echo(text: str) -> str:
    return text


async def echo_often(ctx: restate.Context, text: str, times: int) -> str:
    for _ in range(times):
        text = await ctx.run_typed("echo", echo, text=text)
    return text


@chat.handler()
async def turn(ctx: restate.ObjectContext, text: str) -> str:
    return await echo_often(ctx, text, 3)


@jobs.handler()
async def job(ctx: restate.Context, text: str) -> str:
    return await echo_often(ctx, text, 10)


app = restate.app([chat, jobs])
