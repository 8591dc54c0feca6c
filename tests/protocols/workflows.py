from pydantic import BaseModel

from highway_engine import Agent, Context, workflow

guide = Agent("guide", "Help.", description="Answers questions about the shop.")


class Parcel(BaseModel):
    to: str
    grams: int


@workflow
async def ship(ctx: Context, parcel: Parcel, express: bool = False) -> dict:
    """Ship a parcel, and wait until it has arrived."""
    await ctx.wait_for_event("arrived")
    return {"to": parcel.to, "express": express}


@workflow
async def refund(ctx: Context, amount: int) -> str:
    approval = await ctx.request_approval("Refund?", {"amount": amount})
    return (await approval.decision()).status


@workflow
async def front_desk(ctx: Context, message: str | None = None) -> str:
    return (await guide.chat(ctx, message))["response"]


@workflow
async def broken(ctx: Context) -> None:
    raise ValueError("the safe's code is 1234")


@workflow
async def _private(ctx: Context) -> None:
    pass
