"""Makes a Pydantic AI agent durable. `docs/guides/frameworks.md` is its manual."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from highway_engine.integrations.bridge.agent import Confirm, DurableAgent

if TYPE_CHECKING:
    from pydantic_ai.agent import AbstractAgent


def durable(
    agent: "AbstractAgent[Any, Any]",
    *,
    name: str,
    confirm: Confirm = (),
    run_options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> DurableAgent:
    """Register the agent as a conversation under `name`.

    `run_options` are passed to `agent.run`. `settings` are `deps`, `unrepeatable`, and those of
    `Agent` that concern the conversation, such as `max_chat_tokens`.
    """
    from highway_engine.integrations.pydantic_ai.adapter import PydanticAdapter

    adapter = PydanticAdapter(agent, run_options or {})
    if adapter.has_fallback:  # it answers only once the step has failed
        settings.setdefault("outage_seconds", 0)
    return DurableAgent(adapter, name, confirm, **settings)
