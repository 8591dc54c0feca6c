"""A chat inside a workflow that has business of its own. All of that says PRIVATE."""

from contextlib import suppress

from highway_engine import Agent, Context, StepFailed, tool, workflow

PRIVATE = "back-office-only"


@tool(confirm=True)
def refund(amount: int) -> str:
    """Refund an amount."""
    if amount == 13:
        raise ValueError(f"The bank says {PRIVATE}")
    return f"refunded {amount}"


@tool(confirm=True)
def blacklist(reason: str) -> str:
    """Refuse a customer from now on."""
    return reason


cashier = Agent("cashier", "You refund.", tools=[refund], description="Refunds.")
clerk = Agent("desk_clerk", f"You help. {PRIVATE}", tools=[refund, cashier])
investigator = Agent("investigator", "You look for fraud.", tools=[blacklist])


def score(notes: str) -> str:
    return notes


def break_down(notes: str) -> None:
    raise ValueError(notes)


@workflow
async def counter_signature(ctx: Context) -> str:
    return (await (await ctx.request_approval(PRIVATE)).decision()).status


@workflow
async def desk(ctx: Context, notes: str, fails: bool = False) -> str:
    await ctx.step(notes, score, notes)
    with suppress(StepFailed):
        await ctx.step("break_down", break_down, notes)
    await ctx.emit_event("scored", notes)
    ctx.set_variable("queue_position", 3, public=True)
    ctx.set_variable("notes", notes)
    ctx.append_variable("trail", notes)
    await (await ctx.wait_for_event("brief")).reply(notes)
    await investigator.ask(ctx, notes)
    await clerk.chat(ctx)
    ctx.set_variable("summary", notes)
    # It has the very shape of an agent's confirmation.
    call = {"tool": "refund", "arguments": {"notes": notes}}
    sign_off = await ctx.request_approval(
        "refund", call, arguments_schema={"type": "object"}, alias="sign-off"
    )
    await sign_off.decision()
    await ctx.child(counter_signature)
    if fails:
        raise ValueError(notes)
    return notes
