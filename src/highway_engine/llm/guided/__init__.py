"""Tool calling for a model that cannot do it alone. `docs/models.md` explains the steps."""

from highway_engine.llm.guided.speech import as_plain_chat
from highway_engine.llm.guided.turn import guide

__all__ = ["as_plain_chat", "guide"]
