"""Estimates of token counts, for when no provider has counted."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from highway_engine.llm.messages import ChatMessage, ToolSchema, Usage
from highway_engine.llm.model import ModelRequest


def estimate_tokens(messages: Iterable[ChatMessage], tools: Iterable[ToolSchema] = ()) -> int:
    """Three bytes of JSON to a token: generous for prose, about right for data and CJK.

    Signed parts are left out. They cannot be clipped, and their size says little of their tokens.
    """
    unsigned = [replace(message, signed=[]) if message.signed else message for message in messages]
    parts = [*unsigned, *tools]
    punctuation = max(len(parts), 1) + 1  # the list's own brackets and commas
    return (len(msgspec.json.encode(parts)) - punctuation) // 3


def estimate_usage(request: ModelRequest, output: Iterable[str]) -> Usage:
    text = "".join(output)
    return Usage(
        estimate_tokens(request.messages, request.tools),
        estimate_tokens([ChatMessage("assistant", text)]) if text else 0,
    )
