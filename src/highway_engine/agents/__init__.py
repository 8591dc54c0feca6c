"""Agents, written once against `Context`, for every runtime.

    agent        `Agent`, and `spec`, its settings
    turn         `Turn`: the public API on which every loop stands, the built-in one included
    loop         a chat from start to end, while `inbox` takes the user's messages
    active_turn  runs the agent's loop for one turn, and ends the turn
    replies      one model call. Its step is `model_step`, with `model`, `window` and `plans`
    calls        one tool call, with `approval`, `delegation` and `results`
    hooks, team  what checks a model's input and output, and which agent is in charge
    rewind       edit and regenerate, with `history`, which makes a window from a transcript
    staff        a person's take-over

`active_chat` is what these share while they run, and `state` is what a snapshot keeps. They write
the conversation through the `chat` package, and end each turn through an `audience`.
"""

from highway_engine.agents import sub_agent as sub_agent  # registers its workflow
from highway_engine.agents.agent import Agent
from highway_engine.agents.hooks import Refuse
from highway_engine.agents.loop import AgentResult, Checkpoint, run_agent, run_goal
from highway_engine.agents.results import ToolOutput
from highway_engine.agents.spec import AGENT_FIELDS, AgentSpec, parse_agent
from highway_engine.agents.turn import Turn

__all__ = [
    "AGENT_FIELDS",
    "Agent",
    "AgentResult",
    "AgentSpec",
    "Checkpoint",
    "Refuse",
    "ToolOutput",
    "Turn",
    "parse_agent",
    "run_agent",
    "run_goal",
]
