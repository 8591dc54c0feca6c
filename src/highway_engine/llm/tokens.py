"""Estimates of token counts, for when no provider has counted."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from highway_engine.core.values import JsonObject
from highway_engine.llm.files import MAX_TEXT_BYTES
from highway_engine.llm.messages import Attachment, ChatMessage, ToolSchema, Usage
from highway_engine.llm.model import ModelRequest

_IMAGE_TOKENS = 1500  # providers scale an image down to about this
_MAX_DOCUMENT_TOKENS = 20_000
_NOT_COUNTED: JsonObject = dict.fromkeys(["provider_data", "raw", "draft"])
_NOT_COUNTED |= {"attachments": [], "id": "", "unchecked": False}


def estimate_tokens(messages: Iterable[ChatMessage], tools: Iterable[ToolSchema] = ()) -> int:
    """Three bytes of JSON to a token: generous for prose, about right for data and CJK.

    What only the engine reads is left out. So is providers' data, which cannot be clipped, and
    whose size says little of its tokens.
    """
    parts: list[ChatMessage | JsonObject] = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools
    ]
    in_files = in_ids = 0
    for message in messages:
        has_extras = message.provider_data or message.raw or message.draft or message.unchecked
        if has_extras or message.attachments:
            in_files += sum(map(_file_tokens, message.attachments))
            message = replace(message, **_NOT_COUNTED)
        elif message.id:  # a chat's messages all have one, and this is quicker than a copy
            in_ids += len(',"id":""') + len(message.id)
        parts.append(message)
    punctuation = max(len(parts), 1) + 1  # the list's own brackets and commas
    return (len(msgspec.json.encode(parts)) - punctuation - in_ids) // 3 + in_files


def _file_tokens(file: Attachment) -> int:
    if file.charset:
        return min(file.size, MAX_TEXT_BYTES) // 3
    # A document's bytes are mostly fonts and pictures, so this is only a guess.
    return _IMAGE_TOKENS if file.is_image else min(file.size // 50, _MAX_DOCUMENT_TOKENS)


def estimate_usage(request: ModelRequest, output: Iterable[str]) -> Usage:
    text = "".join(output)
    return Usage(
        estimate_tokens(request.messages, request.tools),
        estimate_tokens([ChatMessage("assistant", text)]) if text else 0,
    )
