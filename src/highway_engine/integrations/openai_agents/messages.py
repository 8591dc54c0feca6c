"""Translates between the conversation's messages and the SDK's items."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

from highway_engine.core.files import File
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm import ChatMessage, ToolCall
from highway_engine.llm.files import heading

RAW = "openai_agents"

_RESULT = "function_call_output"


def to_items(messages: Iterable[ChatMessage], files: Mapping[str, File]) -> list[Any]:
    return [item for message in messages for item in _to_items(message, files)]


def _to_items(message: ChatMessage, files: Mapping[str, File]) -> Iterator[JsonObject]:
    if raw := (message.raw or {}).get(RAW):
        yield from raw
    elif message.role == "tool":
        yield {"type": _RESULT, "call_id": message.tool_call_id, "output": message.content}
    elif message.attachments:
        texts = [message.content] if message.content else []
        content = [{"type": "input_text", "text": text} for text in texts]
        for file in message.attachments:
            url = f"data:{file.media_type};base64,{b64encode(files[file.file_id].data).decode()}"
            image = {"type": "input_image", "image_url": url, "detail": "auto"}
            document = {"type": "input_file", "file_data": url, "filename": file.name or "file.pdf"}
            content += [{"type": "input_text", "text": heading(file)}]
            content += [image if file.is_image else document]
        yield {"role": "user", "content": content}
    else:
        if message.content or not message.tool_calls:
            yield {"role": message.role, "content": message.content}
        for call in message.tool_calls:
            named = {"call_id": call.id, "name": call.name}
            yield {"type": "function_call", **named, "arguments": json.dumps(call.arguments)}


def from_items(items: Iterable[Any]) -> Iterator[ChatMessage]:
    """The items between two results are one reply."""
    names: dict[str, str] = {}
    for is_result, group in groupby(items, lambda item: item.get("type") == _RESULT):
        if not is_result:
            reply = from_reply(list(group))
            names |= {call.id: call.name for call in reply.tool_calls}
            yield reply
            continue
        for item in group:
            is_text, call_id = isinstance(item["output"], str), item["call_id"]
            text, raw = (item["output"], None) if is_text else ("", {RAW: [item]})
            yield ChatMessage("tool", text, tool_call_id=call_id, name=names.get(call_id), raw=raw)


def from_reply(items: list[JsonObject]) -> ChatMessage:
    reply = ChatMessage("assistant", "", [])
    for item in items:
        if item.get("type") == "function_call":
            reply.tool_calls.append(
                ToolCall(item["call_id"], item["name"], parse(item["arguments"]))
            )
        elif item.get("role") == "assistant":
            parts = (
                [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
            )
            reply.content += "".join(
                part.get("text") or part.get("refusal") or "" for part in parts
            )
    if not all(map(_is_plain, items)):
        reply.raw = {RAW: items}
    return reply


def parse(arguments: str) -> JsonObject:
    try:
        value: Json = decode(arguments)
    except ValueError:  # the SDK tells the model
        return {}
    return value if isinstance(value, dict) else {}


def _is_plain(item: JsonObject) -> bool:
    """Otherwise the provider wants it back as it was: reasoning, a hosted tool, a signature."""
    extras = (item.get("provider_data") or {}).keys() - {"model", "response_id"}
    is_marked = extras or item.get("namespace") or item.get("phase")
    return item.get("type") in ("message", "function_call") and not is_marked
