"""How much a model can read, and how much a request holds."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from highway_engine.llm.endpoints import resolve
from highway_engine.llm.messages import ChatMessage, ToolSchema


def context_window(
    model: str | None = None, provider: str | None = None, context_tokens: int | None = None
) -> int:
    """The tokens that a prompt and its reply may take together. It reads the environment."""
    return resolve(model, provider, context_tokens=context_tokens).context_tokens


def estimate_tokens(messages: Iterable[ChatMessage], tools: Iterable[ToolSchema] = ()) -> int:
    """Three bytes of JSON to a token: generous for prose, about right for data and CJK.

    Signed parts are left out. They cannot be clipped, and their size says little of their tokens.
    """
    said = [replace(message, signed=[]) if message.signed else message for message in messages]
    parts = [*said, *tools]
    punctuation = max(len(parts), 1) + 1  # the list's own brackets and commas
    return (len(msgspec.json.encode(parts)) - punctuation) // 3
