"""The same agent in each framework, and in ours."""

from functools import partial

import agents
import pydantic_ai as ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel

from highway_engine import Agent, Approver, Context, Limit, tool, workflow
from highway_engine.integrations import langgraph, openai_agents, pydantic_ai
from tests.frameworks.shop import CONFIRM, MODEL, PROMPT, TOOLS

agents.set_tracing_disabled(True)

PYDANTIC_MODEL = OpenAIChatModel(MODEL)
OPENAI_MODEL = agents.OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(max_retries=0))
LANGCHAIN_MODEL = ChatOpenAI(model=MODEL, max_retries=0)

pydantic_agent = ai.Agent(PYDANTIC_MODEL, system_prompt=PROMPT, tools=TOOLS)
openai_agent = agents.Agent(
    "shop", instructions=PROMPT, model=OPENAI_MODEL, tools=[*map(agents.function_tool, TOOLS)]
)
graph = create_agent(LANGCHAIN_MODEL, TOOLS, system_prompt=PROMPT)

MAKERS = {
    "own": partial(Agent, instructions=PROMPT, tools=[*map(tool, TOOLS)], grounding=False),
    "pydantic": partial(pydantic_ai.durable, pydantic_agent),
    "openai": partial(openai_agents.durable, openai_agent),
    "langgraph": partial(langgraph.durable, graph),
}
AGENTS = {
    kind: make(name=kind, confirm=CONFIRM, max_turn_tokens=50_000) for kind, make in MAKERS.items()
}


def above_100(arguments, ctx):
    return arguments["amount"] > 100 and Approver("supervisor")


def hide_cards(text: str) -> str:
    return text.replace("4111", "****")


def hide_secrets(text: str) -> str:
    return text.replace("classified", "****")


for kind, make in MAKERS.items():
    make(name=f"{kind}_with_hooks", check_input=hide_cards, check_output=hide_secrets)
    make(
        name=f"{kind}_with_rules",
        confirm={CONFIRM[0]: lambda arguments, _: arguments["amount"] > 100},
    )
    make(name=f"{kind}_supervised", confirm={CONFIRM[0]: above_100})
    make(name=f"{kind}_one_each", concurrency=Limit(1, key="run.user_id"))


@workflow
async def ask_then_chat(ctx: Context, kind: str, request: str):
    return [await AGENTS[kind].ask(ctx, request), (await AGENTS[kind].chat(ctx))["response"]]
