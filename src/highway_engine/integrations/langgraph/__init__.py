"""Makes a LangGraph graph durable. `docs/guides/frameworks.md` is its manual."""

from collections.abc import Callable, Mapping
from typing import Any

from highway_engine.integrations.bridge.agent import Confirm, DurableAgent
from highway_engine.integrations.bridge.extras import needing


def durable(
    graph: Any,
    *,
    name: str,
    confirm: Confirm = (),
    input: Callable[[str], Any] | None = None,
    reply: Callable[[dict[str, Any]], Any] | None = None,
    config: Mapping[str, Any] | None = None,
    **settings: Any,
) -> DurableAgent:
    """Register a `StateGraph`, or a compiled one, as a conversation under `name`.

    A graph whose state has no `messages` needs `input`, which makes its input of the user's text,
    and `reply`, which takes the answer from its state. `config` is passed to the graph. `settings`
    are `deps`, `unrepeatable`, and those of `Agent` that concern the conversation.
    """
    with needing("langgraph"):
        from highway_engine.integrations.langgraph.adapter import GraphAdapter

    # A graph may have fallbacks of its own, which answer only once the step has failed.
    settings.setdefault("outage_seconds", 5)
    return DurableAgent(GraphAdapter(graph, input, reply, config or {}), name, confirm, **settings)
