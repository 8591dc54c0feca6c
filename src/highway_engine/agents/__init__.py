"""Agents: one conversation loop, written against `Context`, for every runtime.

    conversation   listens, takes one turn at a time, closes
    turn           the model and its tools take rounds
    calls          one round of tool calls, with `consent`, `delegation` and `results`
    model          the steps that call the model, with `window` and `plans`

`chat` is what these share while they run, `state` is what a snapshot keeps, and `transcript`
and `audience` are the ways out to the user.
"""

from highway_engine.agents import sub_agent as sub_agent  # registers its workflow
from highway_engine.agents.agent import Agent
from highway_engine.agents.conversation import AgentResult, Checkpoint, run_agent, run_goal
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
