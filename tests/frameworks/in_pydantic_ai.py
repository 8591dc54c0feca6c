"""Pydantic AI agents that use what that framework offers."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent, ApprovalRequired, FunctionToolset, ModelRetry, RunContext, Tool
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

from highway_engine import Context, workflow
from highway_engine.integrations.pydantic_ai import durable
from tests.frameworks import shop
from tests.frameworks.four import PYDANTIC_MODEL as MODEL


@dataclass
class Customer:
    name: str
    plan: str


personal = Agent(MODEL, deps_type=Customer)


@personal.instructions
def in_a_thread(ctx: RunContext[Customer]) -> str:
    return f"The plan is {ctx.deps.plan}."


@personal.instructions
async def with_io(ctx: RunContext[Customer]) -> str:
    _, writer = await asyncio.open_connection("127.0.0.1", MODEL.client.base_url.port)
    writer.close()
    return f"The customer is {ctx.deps.name}."


@personal.tool
def whoami(ctx: RunContext[Customer]) -> list:
    return [ctx.deps.name, ctx.user_id]


@personal.output_validator
def no_secrets(text: str) -> str:
    if "secret" in text:
        raise ModelRetry("Say it again")
    return text


durable(
    personal, name="pydantic_personal", deps=lambda ctx: Customer(ctx.user_id, ctx.context["plan"])
)


class Verdict(BaseModel):
    score: int


judge = durable(Agent(MODEL, output_type=Verdict), name="pydantic_judge")


@workflow
async def pydantic_judging(ctx: Context, request: str):
    return (await judge.ask(ctx, request)).score


async def pay(ctx: RunContext, amount: int) -> dict:
    if amount > 100 and not ctx.tool_call_approved:
        raise ApprovalRequired
    return await shop.acall("pay", amount=amount)


durable(
    Agent(MODEL, tools=[pay, Tool(shop.refund, requires_approval=True)]), name="pydantic_approvals"
)

clerk = Agent(MODEL, tools=[Tool(shop.refund, requires_approval=True)])


async def delegate(ctx: RunContext, task: str) -> str:
    return (await clerk.run(task, usage=ctx.usage)).output


durable(Agent(MODEL, tools=[delegate]), name="pydantic_delegating", unrepeatable=["refund"])

server = Path(__file__).with_name("stock_server.py")
durable(
    Agent(MODEL, toolsets=[MCPToolset(server, init_timeout=60)]),
    name="pydantic_mcp",
    confirm=["stock"],
)

plain = FunctionModel(lambda messages, info: ModelResponse([TextPart(f"{len(messages)} messages")]))
durable(Agent(plain), name="pydantic_unstreamed")

prefixed = Agent(MODEL, toolsets=[FunctionToolset([shop.refund, shop.lookup]).prefixed("shop")])
durable(prefixed, name="pydantic_misnamed", confirm=["refund"])
durable(prefixed, name="pydantic_unasked", confirm={"refund": True, "shop_refund": False})


def delegate_in_thread(input: str) -> str:
    return asyncio.run(clerk.run(input)).output


durable(Agent(MODEL, tools=[Tool(delegate_in_thread, name="delegate")]), name="pydantic_in_thread")
