"""Agents: one loop, written against `Context`, for every runtime.

    loop   listens for the user's messages, takes one turn at a time, and summarises
    turn   alternates between the model and its tools
    calls  runs one round of tool calls, with `approval`, `delegation` and `results`
    model  the steps that call the model, with `window` and `plans`

`active_chat` is what these share while they run, and `state` is what a snapshot keeps. They write
the conversation through the `chat` package, and end each turn through an `audience`.
"""

from highway_engine.agents import sub_agent as sub_agent  # registers its workflow
from highway_engine.agents.agent import Agent
from highway_engine.agents.loop import AgentResult, Checkpoint, run_agent, run_goal
from highway_engine.agents.spec import AGENT_FIELDS, AgentSpec, parse_agent

__all__ = [
    "AGENT_FIELDS",
    "Agent",
    "AgentResult",
    "AgentSpec",
    "Checkpoint",
    "parse_agent",
    "run_agent",
    "run_goal",
]
