import os

from highway_engine import Agent, Approver, ToolContext, call_llm, tool, workflow
from highway_engine.llm import ToolSchema
from highway_engine.tools.spec import ToolError
from tests.users.desk import note


def by_amount(arguments, ctx):
    if arguments["order"] == "gift":
        raise ToolError("Gifts are never refunded.")
    if arguments["order"] == "odd":
        return int(ctx.context["mark"])
    if arguments["amount"] > 1000:
        return Approver("finance")
    return Approver("supervisor") if arguments["amount"] > 100 else arguments["amount"] > 10


@tool(confirm=by_amount)
def refund(ctx: ToolContext, order: str, amount: int = 500) -> str:
    note(os.environ["REFUNDS"], f"{ctx.run_id}:{amount}")
    return f"refunded {amount}"


async def instructions(ctx):
    return f"Serve {ctx.user_id} on {ctx.context['plan']}."


cashier = Agent("cashier", instructions, tools=[refund], grounding=False)
Agent("front", lambda ctx: f"Greet {ctx.user_id}.", tools=[cashier], grounding=False)
Agent("hurried", tools=[refund], grounding=False, approval_timeout_seconds=0.5)


def pay(arguments, run_id: str):
    note(os.environ["REFUNDS"], f"{run_id}:{arguments['amount']}")


async def own_loop(turn):
    while (reply := await turn.call_model(ask_model)).tool_calls:
        await turn.call_tool(reply.tool_calls[0], pay, turn.ctx.run_id)


async def ask_model(request):
    return await call_llm(
        messages=request.messages, tools=[ToolSchema("refund", "", {"type": "object"})]
    )


async def one_track_loop(turn):
    if len(turn.messages) == 1:
        await own_loop(turn)


Agent("own_loop", loop=own_loop, confirm={"refund": by_amount})
Agent("one_track", loop=one_track_loop, confirm={"refund": by_amount})
Agent("gate", tools=[cashier], confirm={"cashier": Approver("supervisor")}, grounding=False)


@workflow
async def back_office(ctx):
    return await cashier.ask(ctx, "Refund it")


@workflow
async def signs_off(ctx):
    return (await (await ctx.request_approval("Release?", role="finance")).decision()).status
