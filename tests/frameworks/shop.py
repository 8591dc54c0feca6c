"""What the agents of every framework share: their tools' work, their prompt and their model.

With SHOP_RELEASE=2 the prompt has changed, `cancel_order` is gone and `track` is new.
"""

import os

import httpx2

from highway_engine import ToolContext

IS_NEW = os.environ.get("SHOP_RELEASE") == "2"
PROMPT = f"You serve a shop, release {1 + IS_NEW}."
MODEL = os.environ.get("SHOP_MODEL", "scripted")
CONFIRM = ["refund"] if IS_NEW else ["refund", "cancel_order"]


def _request(tool, arguments):
    ctx = ToolContext.current()
    body = {"arguments": arguments, "user": ctx.user_id, "run": ctx.run_id}
    headers = {"Idempotency-Key": ctx.idempotency_key}
    return {"url": f"{ctx.context['shop']}/{tool}", "json": body, "headers": headers}


def call(tool, **arguments):
    return httpx2.post(**_request(tool, arguments), timeout=None, verify=False).json()


async def acall(tool, **arguments):
    async with httpx2.AsyncClient(timeout=None, verify=False) as client:
        return (await client.post(**_request(tool, arguments))).json()


def lookup(order: str) -> dict:
    """Look an order up."""
    return call("lookup", order=order)


async def search(words: str) -> dict:
    """Search the catalogue."""
    return await acall("search", words=words)


async def refund(order: str, amount: int) -> dict:
    """Refund an order."""
    if order == "lost":
        raise TimeoutError("The bank did not answer.")
    return await acall("refund", order=order, amount=amount)


async def cancel_order(order: str) -> dict:
    """Cancel an order."""
    return await acall("cancel_order", order=order)


def track(order: str) -> dict:
    """Track a parcel."""
    return call("track", order=order)


def Weather(city: str) -> str:
    """The weather in a city."""
    return call("Weather", city=city)["result"]


TOOLS = [lookup, search, refund, track if IS_NEW else cancel_order]
if MODEL != "scripted":
    TOOLS, CONFIRM = [Weather], ["Weather"]
