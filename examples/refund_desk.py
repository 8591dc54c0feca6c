"""A clerk refunds an order once a person approves. The parcel then has three days to come back.

docs/guides/tutorial.md tests and deploys it.
"""

import os
from dataclasses import dataclass
from datetime import timedelta

from highway_engine import Agent, Context, EventTimeout, workflow

SHOP_URL = os.environ.get("SHOP_URL", "http://127.0.0.1:9000")
ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}

look_up_order = {
    "name": "look_up_order",
    "description": "Find an order's item and total.",
    "parameters": ORDER,
    "http": {"method": "GET", "url": SHOP_URL + "/orders/{{arguments.order_id}}"},
}
refund_order = {
    "name": "refund_order",
    "description": "Refund an order in full.",
    "parameters": ORDER,
    "confirm": True,
    "http": {"url": SHOP_URL + "/orders/{{arguments.order_id}}/refund"},
}


@dataclass
class Outcome:
    was_refunded: bool


clerk = Agent(
    "refund_clerk",
    "You handle refunds. Look the order up first. Be brief.",
    tools=[look_up_order, refund_order],
    ends_after=["refund_order"],
    output=Outcome,
)


@workflow
async def refund_desk(ctx: Context) -> str:
    outcome = (await clerk.chat(ctx, snapshots=True))["output"]
    if not (outcome and outcome.was_refunded):
        return "no refund"
    try:
        await ctx.wait_for_event("parcel_returned", timeout=timedelta(days=3))
    except EventTimeout:
        return "parcel overdue"
    return "parcel returned"
