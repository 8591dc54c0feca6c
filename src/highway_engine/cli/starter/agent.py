"""A support agent that refunds orders, and a workflow that does the same with no chat."""

from datetime import timedelta

from highway_engine import Agent, Context, NonRetryable, tool, workflow

# Sample data. Put your own system behind the two tools.
ORDERS: dict[str, dict[str, object]] = {
    "A-1001": {"item": "Desk lamp", "price_usd": 39, "status": "delivered"},
    "A-1002": {"item": "Office chair", "price_usd": 249, "status": "shipped"},
}


@tool
def look_up_order(order_id: str) -> dict[str, object]:
    """Find an order's item, price and status.

    Args:
        order_id: The order's number.
    """
    if order_id not in ORDERS:
        raise NonRetryable(f"There is no order {order_id}.")  # the model reads this
    return {"order_id": order_id, **ORDERS[order_id]}


@tool(confirm=True)  # a person approves each call, and no crash makes it run twice
def refund_order(order_id: str) -> dict[str, object]:
    """Refund an order in full.

    Args:
        order_id: The order's number.
    """
    return {"order_id": order_id, "refunded_usd": look_up_order(order_id)["price_usd"]}


support = Agent(
    "support",
    "You help customers with their orders. Be brief.",
    tools=[look_up_order, refund_order],
)


@workflow
async def review_refund(ctx: Context, order_id: str) -> str:
    """Refund the order if somebody approves within three days. Waiting holds no worker."""
    order = await ctx.step("look_up", look_up_order, order_id)
    request = await ctx.request_approval("Refund this order?", order, timeout=timedelta(days=3))
    decision = await request.decision()
    if not decision.approved:
        return decision.status
    await ctx.step("refund", refund_order, order_id, repeatable=False)
    return "refunded"
