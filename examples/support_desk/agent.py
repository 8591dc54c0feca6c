"""The agent and its tools. A worker needs only this module."""

from examples.support_desk.shop import Row, Shop
from highway_engine import Agent, Approver, ToolContext, dependencies, memory_tool, tool

SUPERVISOR_ABOVE_USD = 100


@dependencies
def open_shop() -> Shop:
    return Shop.open()


@tool
def search_help(ctx: ToolContext[Shop], question: str) -> list[Row]:
    """Look up the shop's policies and advice in its help articles."""
    return ctx.deps.search_articles(question)


@tool
def my_orders(ctx: ToolContext[Shop]) -> list[Row]:
    """List the customer's orders, with their totals in US dollars."""
    return ctx.deps.orders(ctx.user_id)


def who_approves(arguments: dict, ctx: ToolContext) -> Approver | bool:
    """`True` asks the customer."""
    return Approver("supervisor") if arguments["amount"] > SUPERVISOR_ABOVE_USD else True


@tool(confirm=who_approves)
def refund(ctx: ToolContext[Shop], order_id: str, amount: int) -> Row:
    """Refund one of the customer's orders, in whole US dollars."""
    return ctx.deps.refund(ctx.user_id, order_id, amount)


def instructions(ctx: ToolContext) -> str:
    return (
        f"You are a shop's support desk, talking to {ctx.context['name']}, who is on the "
        f"{ctx.context['plan']} plan. Answer questions on policy only from the help articles. "
        "Look an order up before you refund it. Remember the customer's preferences. Be brief."
    )


support = Agent("support_desk", instructions, tools=[search_help, my_orders, refund, memory_tool])
