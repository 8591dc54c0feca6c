"""Makes an agent of the OpenAI Agents SDK durable. `docs/guides/frameworks.md` is its manual."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from highway_engine.integrations.bridge.agent import Confirm, DurableAgent
from highway_engine.integrations.bridge.extras import needing

if TYPE_CHECKING:
    from agents import Agent


def durable(
    agent: "Agent[Any]",
    *,
    name: str,
    confirm: Confirm = (),
    run_options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> DurableAgent:
    """Register the agent, with those that it hands off to, as a conversation under `name`.

    `run_options` are passed to `Runner.run`. `settings` are `deps`, `unrepeatable`, and those of
    `Agent` that concern the conversation, such as `max_chat_tokens`.
    """
    with needing("openai-agents"):
        from highway_engine.integrations.openai_agents.adapter import OpenAIAdapter

    return DurableAgent(OpenAIAdapter(agent, run_options or {}), name, confirm, **settings)
