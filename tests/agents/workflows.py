"""Agents written in Python. RELEASE=2 stands for a deploy that changes one."""

import os
from dataclasses import dataclass

from highway_engine import Agent, Context, NonRetryable, tool, workflow
from highway_engine.llm import call_llm


@tool
def find_order(order_id: str) -> dict:
    """Look an order up."""
    return {"order_id": order_id, "total": 30}


@tool(confirm=True)
async def refund(order_id: str, amount: float) -> dict:
    """Refund an order."""
    return {"refunded": amount}


@tool
def track(order_id: str) -> str:
    """Say where a parcel is."""
    return "On its way."


@tool(repeatable=False)
def pay(receipt: str) -> object:
    """Pay, and give a receipt that cannot be stored."""
    loop = []
    loop.append(loop)
    if receipt in ("huge", "quotes"):  # quotes fit, until they are escaped once more
        return "x" * 17 * 2**20 if receipt == "huge" else '"' * 5 * 2**20
    return {"nan": float("nan"), "object": object(), "surrogate": "\udc80", "loop": loop}[receipt]


if os.environ.get("RELEASE") == "2":
    support = Agent("support", "Be brief.", tools=[track, refund], context_tokens=2048)
else:
    support = Agent("support", "Be kind.", tools=[find_order, refund])


@dataclass
class Verdict:
    order_id: str
    total: int


clerk = Agent("clerk", "Look orders up.", tools=[find_order], output=Verdict, description="Orders.")
manager = Agent("manager", "Delegate.", tools=[clerk])


class Declined(NonRetryable):
    code = 402


@tool
def charge() -> None:
    """Charge the customer's card."""
    raise Declined("The card was declined.")


cashier = Agent("cashier", "Take payments.", tools=[charge], description="Payments.")
shop = Agent("shop", "Delegate.", tools=[cashier])


writer = Agent("writer", "Write letters.")


@workflow
async def letter(ctx: Context) -> str:
    return await writer.ask(ctx, "Write to the customer.")


@workflow
async def audit(ctx: Context, order_id: str) -> int:
    verdict = await clerk.ask(ctx, f"What did {order_id} cost?")
    return verdict.total


@workflow
async def long_chat(ctx: Context) -> list:
    if not ctx.restored:
        ctx.append_variable("orders", await ctx.step("find", find_order, "A17"))
    chats = [await support.chat(ctx, snapshots=True), await support.chat(ctx, snapshots=True)]
    return [len(ctx.get_variable("orders")), *(chat["response"] for chat in chats)]


@workflow
async def booking_at(ctx: Context, url: str) -> None:
    repeatable = os.environ.get("RELEASE") != "2"
    book = {"name": "BookTicket", "http": {"url": url}, "repeatable": repeatable}
    await Agent("booker", tools=[book]).chat(ctx)


async def greet() -> str:
    return (await call_llm("Hi")).text


@workflow
async def greeting(ctx: Context) -> str:
    return await ctx.step("greet", greet)


@workflow
async def two_chats(ctx: Context) -> list[str]:
    return [(await agent.chat(ctx))["response"] for agent in (support, manager)]
