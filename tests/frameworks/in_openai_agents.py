"""Agents of the OpenAI SDK that use what it offers."""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import agents
from agents import GuardrailFunctionOutput, RunContextWrapper, Runner, function_tool
from agents.extensions.handoff_filters import remove_all_tools
from agents.mcp import MCPServerStdio
from openai.types.responses import ResponseOutputItem
from pydantic import BaseModel, TypeAdapter

from highway_engine import Context, workflow
from highway_engine.integrations.openai_agents import durable
from tests.frameworks import shop
from tests.frameworks.four import OPENAI_MODEL

Agent = partial(agents.Agent, model=OPENAI_MODEL)


@dataclass
class Booking:
    name: str
    seat: str | None = None


@function_tool
def choose_seat(ctx: RunContextWrapper[Booking], seat: str) -> str:
    ctx.context.seat = seat
    return "chosen"


seats = Agent(
    "seats",
    instructions=lambda ctx, _: f"Seat of {ctx.context.name}: {ctx.context.seat}",
    tools=[choose_seat],
)
triage = Agent("triage", instructions="You route.", handoffs=[seats])
seats.handoffs.append(agents.handoff(triage))
durable(triage, name="openai_triage", deps=lambda ctx: Booking(ctx.user_id))

checker = Agent("checker", instructions="You check.")


@agents.input_guardrail
async def on_topic(ctx, agent, items):
    verdict = await Runner.run(checker, " ".join(item["content"] for item in items))
    return GuardrailFunctionOutput(None, "homework" in verdict.final_output)


@agents.output_guardrail
def no_secrets(ctx, agent, output):
    return GuardrailFunctionOutput(None, "secret" in output)


durable(
    Agent("guarded", input_guardrails=[on_topic], output_guardrails=[no_secrets]),
    name="openai_guarded",
)


class Verdict(BaseModel):
    score: int


judge = durable(Agent("judge", output_type=Verdict), name="openai_judge")


@workflow
async def openai_judging(ctx: Context, request: str):
    return (await judge.ask(ctx, request)).score


async def is_large(ctx, arguments, call_id):
    return arguments["amount"] > 100


@function_tool(needs_approval=is_large)
async def pay(amount: int) -> dict:
    return await shop.acall("pay", amount=amount)


refund = function_tool(shop.refund, needs_approval=True)
durable(Agent("payer", tools=[pay, refund]), name="openai_approvals")

clerk = Agent("clerk", tools=[function_tool(shop.refund)])
manager = Agent("manager", tools=[clerk.as_tool("delegate", "Ask the clerk.")])
durable(manager, name="openai_delegating", confirm=["refund"])

command = {"command": sys.executable, "args": [str(Path(__file__).with_name("stock_server.py"))]}
stock = MCPServerStdio(command, client_session_timeout_seconds=60)
durable(Agent("stock", mcp_servers=[stock]), name="openai_mcp", confirm=["stock"])


class Hosting(agents.Model):
    """Asks to use a hosted server's tool, and says what it was answered. It cannot stream."""

    async def get_response(self, input, **_):
        if input[-1].get("type") == "mcp_approval_response":
            text = {"type": "output_text", "text": f"{input[-1]['approve']}", "annotations": []}
            item = {"type": "message", "role": "assistant", "status": "completed"}
            item["content"] = [text]
        else:
            item = {"type": "mcp_approval_request", "server_label": "wiki", "name": "erase"}
            item["arguments"] = '{"page": 1}'
        item = TypeAdapter(ResponseOutputItem).validate_python(item | {"id": f"id{len(input)}"})
        return agents.ModelResponse([item], agents.Usage(), None)

    def stream_response(self, **_):
        raise RuntimeError("Not for streams.")


wiki = agents.HostedMCPTool({"type": "mcp", "server_label": "wiki", "require_approval": "always"})
durable(Agent("hosting", model=Hosting(), tools=[wiki]), name="openai_hosted")


@function_tool
def delegate(input: str) -> str:
    return Runner.run_sync(clerk, input).final_output


durable(Agent("manager", tools=[delegate]), name="openai_in_thread", confirm=["refund"])

filtered = agents.handoff(checker, input_filter=remove_all_tools)
durable(Agent("triage", handoffs=[filtered]), name="openai_filtering")
