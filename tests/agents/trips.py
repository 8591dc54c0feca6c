"""A trip is booked in a chat and then paid for. RELEASE=2 stands for a deploy that rewords it."""

import os
from dataclasses import dataclass

import httpx2

from highway_engine import Agent, Context, NonRetryable, current_step, tool, workflow

RELEASE = os.environ.get("RELEASE", "1")


@dataclass
class Party:
    seats: int

    def __post_init__(self):
        if self.seats > 9:
            raise ValueError("a party has at most nine seats")


def send(url: str, what: str, party: Party) -> None:
    step = current_step()
    effect = {"run_id": step.run.id, "what": what, "seats": party.seats}
    headers = {"Idempotency-Key": step.idempotency_key}
    if httpx2.post(url, json=effect, headers=headers, trust_env=False).is_error:
        raise NonRetryable("It was declined.")


@tool(confirm=True)
def buy_ticket(url: str, what: str, party: Party) -> None:
    """Buy a ticket."""
    send(url, what, party)


@tool(confirm=True, repeatable=True)
def hold_seat(url: str, what: str, party: Party) -> None:
    """Hold a seat."""
    send(url, what, party)


desk = Agent("trip_desk", f"Release {RELEASE}.", tools=[buy_ticket], grounding=False)
clerk = Agent(
    "trip_clerk", f"Release {RELEASE}.", tools=[buy_ticket, hold_seat, desk], grounding=False
)


@workflow
async def trip(ctx: Context, url: str) -> None:
    await clerk.chat(ctx)
    approval = await ctx.request_approval(
        "Pay",
        {"arguments": {"what": "payment", "party": {"seats": 1}}},
        description=f"Release {RELEASE}.",
        arguments_schema={"properties": {"what": {}, "party": {}}},
    )
    decision = await approval.decision()
    if decision.approved:
        party = Party(**decision.arguments["party"])
        await ctx.step("pay", send, url, "payment", party, repeatable=False, if_unknown="raise")
