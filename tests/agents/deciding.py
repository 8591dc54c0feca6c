"""Workflows that ask a person, in the places from which an approval can be withdrawn."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from highway_engine import Agent, Context, tool, workflow


@dataclass
class Stay:
    first_day: int
    last_day: int

    def __post_init__(self):
        if self.last_day < self.first_day:
            raise ValueError("a stay cannot end before it begins")


@tool(confirm=True)
def reserve(stay: Stay) -> int:
    """Reserve a room."""
    return stay.last_day - stay.first_day


@tool(confirm=True)
def tip(amount: int) -> int:
    """Leave a tip."""
    return amount


porter = Agent("porter", tools=[reserve, tip], grounding=False)


@workflow
async def asks_porter(ctx: Context) -> str:
    return await porter.ask(ctx, "Leave a tip")


@workflow
async def porter_per_guest(ctx: Context) -> None:
    await ctx.wait_for_event("guest")
    await porter.chat(ctx, "Leave a tip")
    await ctx.snapshot()


@workflow
async def asks_to_pay(ctx: Context, timeout: float | None = None, tidies: bool = False) -> str:
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    approval = await ctx.request_approval(
        "Pay", {"arguments": {"amount": 10}}, arguments_schema=schema, timeout=timeout
    )
    try:
        status = (await approval.decision()).status
    except asyncio.CancelledError:
        if tidies:
            undo = await ctx.request_approval("Undo")
            ctx.set_variable("undo", (await undo.decision()).status)
        raise
    ctx.set_variable("status", status)
    return status


@workflow
async def above(ctx: Context, depth: int = 1, tidies: bool = False) -> str:
    if depth == 1:
        return await ctx.child(asks_to_pay, tidies=tidies)
    return await ctx.child(above, depth=depth - 1, tidies=tidies)


@workflow
async def asks_to_undo(ctx: Context) -> str:
    with suppress(asyncio.CancelledError):
        await ctx.wait_for_event("never")
    return await ctx.child(above)


@workflow
async def shields(ctx: Context, child: bool) -> str:
    asking = asyncio.create_task(ctx.child(asks_to_pay) if child else asks_to_pay(ctx))
    try:
        return await asyncio.shield(asking)
    except asyncio.CancelledError:
        return await asking


@workflow
async def announces(ctx: Context, seconds: float) -> str:
    await ctx.emit_event("last_call")
    return (await ctx.wait_for_event("objection", timeout=seconds)).payload
