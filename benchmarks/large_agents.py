"""The agent turn with as many tools, and as large a result, as real agents have."""

import statistics
from typing import Literal

from pydantic import BaseModel, Field

from benchmarks.site import Site
from benchmarks.workflows import AGENT
from benchmarks.workloads import ANSWER, Figures, expect, milliseconds
from highway_engine import tool

TOOLS = 40
ROWS = 200
CHATS = 50


class Address(BaseModel):
    street: str = Field(description="With the house number.")
    city: str
    country: Literal["NO", "SE", "DK"] = "NO"


class Item(BaseModel):
    sku: str
    quantity: int = Field(ge=1, description="How many.")
    note: str | None = None


class Reading(BaseModel):
    station: str
    degrees: float
    warnings: list[str] = []
    note: str | None = None


@tool
async def order(customer: str, items: list[Item], address: Address, express: bool = False) -> str:
    """Place an order."""
    return "placed"


@tool
async def readings(city: str) -> list[Reading]:
    """Look up the weather."""
    return [Reading(station=f"{city} {n}", degrees=n / 10) for n in range(ROWS)]


async def large_agents(site: Site) -> Figures:
    """A chat's first turn: plain, with 40 more tools, and with a result of 200 Pydantic models."""
    await site.start_model()
    await site.serve(f"--import={__name__}")
    client, chat = await site.client(), AGENT["tasks"]["chat"]
    orders = [{"name": f"order_{n}", "function": "order"} for n in range(TOOLS)]
    figures = {}
    for name, tools in {
        "plain": chat["tools"],
        "many_tools": chat["tools"] + orders,
        "large_result": [{"name": "weather", "function": "readings"}],
    }.items():
        definition = {"name": name, "tasks": {"chat": chat | {"tools": tools}}}
        chats = [(await client.start(definition))["workflow_run_id"] for _ in range(CHATS)]
        times = [await milliseconds(expect(client.agent_turn(each), ANSWER)) for each in chats]
        figures[f"{name}_ms"] = statistics.median(times)
    return figures
