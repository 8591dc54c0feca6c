"""Runs with the shapes that a timeline must be able to draw."""

from datetime import date
from typing import Literal

from highway_engine import Agent, Context, Limit, NonRetryable, Retry, current_step, tool, workflow
from highway_engine.core.errors import Interrupted


def echo(value):
    return value


def fail_twice():
    if current_step().attempt < 3:
        raise ConnectionError("the bank is busy")
    return "paid"


def refuse():
    raise NonRetryable("the card was declined")


def lose_the_answer():
    raise Interrupted("the line went dead")


@workflow
async def pack(ctx: Context, item: str) -> str:
    return await ctx.step("wrap", echo, item)


@workflow
async def order(ctx: Context) -> str:
    await ctx.step("charge", fail_twice, retry=Retry(delay=0.05))
    await ctx.child(pack, item="a lamp")
    await ctx.sleep(2)
    await ctx.emit_event("shipped", {"carrier": "<b>post</b>"})
    return (await ctx.wait_for_event("delivered")).payload["to"]


@workflow
async def declined(ctx: Context) -> None:
    await ctx.step("reserve", echo, 1)
    await ctx.step("charge", refuse)


@workflow
async def in_doubt(ctx: Context) -> str:
    return await ctx.step("wire", lose_the_answer, repeatable=False)


@workflow
async def many_steps(ctx: Context, count: int) -> None:
    for number in range(count):
        await ctx.step(f"step {number}", echo, number)


@workflow
async def paid_in_vain(ctx: Context) -> None:
    await ctx.step("pay", echo, 1, repeatable=False)
    raise ValueError("the shop has closed")


@workflow
async def sign_off(ctx: Context, data: dict) -> bool:
    approval = await ctx.request_approval("Refund", data)
    return (await approval.decision()).approved


@workflow
async def listen(ctx: Context, about: object = None) -> None:
    await ctx.wait_for_event("the end")


@workflow
async def misspelt(ctx: Context) -> None:
    await ctx.step("reserve", echo, 1)
    await ctx.step("charge", ecko, 1)  # noqa: F821


@workflow
async def deliver(
    ctx: Context,
    street: str,
    boxes: int,
    speed: Literal["slow", "fast"],
    insured: bool = False,
    day: date | None = None,
) -> list:
    """Sends boxes to a street."""
    return [street, boxes, speed, insured, day]


@workflow
async def settle_up(ctx: Context) -> str:
    return await ctx.child(in_doubt)


@workflow
async def slow_to_leave(ctx: Context) -> None:
    try:
        while True:
            ctx.set_variable("guest", (await ctx.wait_for_event("guest")).payload)
    finally:
        await ctx.wait_for_event("the keys")


@workflow
async def wrap_all(ctx: Context, items: list[str]) -> None:
    for item in items:
        await ctx.step("wrap", echo, item)


@workflow(queue="gpu")
async def render(ctx: Context) -> None:
    pass


@workflow
async def text_twice(ctx: Context) -> None:
    for number in (1, 2):
        await ctx.step("text", echo, number, rate=Limit(1, per=3600))


@tool(repeatable=False)
def send_money() -> str:
    """Sends the money."""
    return lose_the_answer()


banker = Agent("banker", "Send money.", tools=[send_money], grounding=False)
clerk = Agent("clerk", "Ask the banker.", tools=[banker], grounding=False)
