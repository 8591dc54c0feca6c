"""Anthropic's Messages API."""

from itertools import groupby

from highway_engine.core.values import JsonObject
from highway_engine.llm.endpoints import Endpoint
from highway_engine.llm.messages import ChatMessage, Usage
from highway_engine.llm.request import PartialCall, PartialReply, Request
from highway_engine.llm.schemas import without_none

PATH = "/v1/messages"

_VERSION = "2026-10-21"  # refuses `temperature`, which is therefore never sent
_DEFAULT_MAX_TOKENS = 8192
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def headers(endpoint: Endpoint) -> dict[str, str]:
    return without_none({"anthropic-version": _VERSION, "x-api-key": endpoint.key})


def body(endpoint: Endpoint, request: Request) -> JsonObject:
    """An output schema travels in the prompt: the API's own takes only part of JSON Schema."""
    system, spoken = "", list(request.messages)
    while spoken and spoken[0].role == "system":
        system += spoken.pop(0).content + "\n\n"
    spoken = [message for message in spoken if _blocks(message)]
    turns = [
        {
            "role": "assistant" if by_model else "user",
            "content": [block for message in group for block in _blocks(message)],
        }
        for by_model, group in groupby(spoken, lambda message: message.role == "assistant")
    ]
    tools = [
        {
            "name": tool.name,
            "description": tool.description,
            "input_schema": {"type": "object", **tool.parameters},
        }
        for tool in request.tools
    ]
    return without_none(
        {
            "model": endpoint.model,
            "system": system.strip() or None,
            "messages": turns,
            "stream": True,
            "max_tokens": request.max_tokens or _DEFAULT_MAX_TOKENS,
            "tools": tools or None,
            "tool_choice": {"type": _CHOICES[request.tool_choice]} if tools else None,
        }
    )


def _blocks(message: ChatMessage) -> list[JsonObject]:
    if message.role == "tool":
        result = {"content": message.content, "is_error": message.is_error}
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, **result}]
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.tool_calls
    ]
    return [*message.signed_thinking, *text, *calls]


class Reader:
    def __init__(self, reply: PartialReply) -> None:
        self._reply = reply
        self._calls: dict[int, PartialCall] = {}
        self._thinking: dict[int, JsonObject] = {}
        self._counts: dict[str, int] = {}

    def read(self, chunk: JsonObject) -> None:
        match chunk["type"]:
            case "message_start":
                self._count(chunk["message"])
            case "content_block_start":
                self._open(chunk["index"], chunk["content_block"])
            case "content_block_delta":
                self._extend(chunk["index"], chunk["delta"])
            case "message_delta":
                self._count(chunk)
                reason = chunk["delta"].get("stop_reason")
                self._reply.truncated = reason in ("max_tokens", "model_context_window_exceeded")
            case "message_stop":
                self._reply.signed_thinking = list(self._thinking.values())
                self._reply.ended = True

    def _open(self, index: int, block: JsonObject) -> None:
        match block["type"]:
            case "tool_use":
                self._calls[index] = PartialCall(block.get("id"), block["name"])
                self._reply.calls.append(self._calls[index])
            case "thinking":
                self._thinking[index] = {"thinking": "", "signature": "", **block}
            case "redacted_thinking":
                self._thinking[index] = block

    def _extend(self, index: int, delta: JsonObject) -> None:
        match delta["type"]:
            case "text_delta":
                self._reply.write("text", delta["text"])
            case "input_json_delta":
                self._calls[index].arguments += delta["partial_json"]
            case "thinking_delta":
                self._thinking[index]["thinking"] += delta["thinking"]
                self._reply.write("thinking", delta["thinking"])
            case "signature_delta":
                self._thinking[index]["signature"] += delta["signature"]

    def _count(self, holder: JsonObject) -> None:
        self._counts |= without_none(holder.get("usage") or {})
        sent = sum(self._counts.get(name, 0) for name in _INPUT_COUNTS)
        self._reply.usage = Usage(sent, self._counts.get("output_tokens", 0))
