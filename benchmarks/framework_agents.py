"""The agent that `frameworks` measures, as each framework writes it. Peers import this too."""

from typing import Any

INSTRUCTIONS = "You tell the weather."
QUESTION = "Weather in Oslo?"


async def weather(city: str) -> str:
    """Look up the weather."""
    return "sunny"


def pydantic_agent(url: str, *capabilities: Any) -> Any:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("scripted", provider=OpenAIProvider(base_url=url, api_key="none"))
    options = {"instructions": INSTRUCTIONS, "tools": [weather], "capabilities": capabilities}
    return Agent(model, name="assistant", **options)


def openai_agent(url: str) -> Any:
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel("scripted", AsyncOpenAI(base_url=url, api_key="none"))
    tools = [agents.function_tool(weather)]
    return agents.Agent("assistant", instructions=INSTRUCTIONS, model=model, tools=tools)


def graph(url: str, checkpointer: Any = None) -> Any:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="scripted", base_url=url, api_key="none")
    return create_agent(model, [weather], checkpointer=checkpointer)
