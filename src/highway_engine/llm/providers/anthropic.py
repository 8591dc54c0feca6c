"""Anthropic's Messages API."""

from collections.abc import Set
from itertools import groupby
from operator import itemgetter

from highway_engine.core.values import JsonObject
from highway_engine.llm.messages import ChatMessage, Signed
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.partial import PartialCall, PartialReply
from highway_engine.llm.schemas import portable_parameters, without_none

PATH = "/v1/messages"
DEFAULT_CONTEXT_TOKENS = 128_000

_VERSION = "2026-10-21"  # this version rejects `temperature`, which is therefore never sent
_DEFAULT_MAX_TOKENS = 8192
_BLANK = "(empty)"  # the API takes no blank text
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def headers(endpoint: Endpoint) -> dict[str, str]:
    return without_none({"anthropic-version": _VERSION, "x-api-key": endpoint.key})


def body(endpoint: Endpoint, request: ModelRequest, rejected: Set[str]) -> JsonObject:
    """The output schema is only in the prompt: the API's field takes a subset of JSON Schema."""
    system, messages = "", list(request.messages)
    while messages and messages[0].role == "system":
        system += messages.pop(0).content + "\n\n"
    signed = "signature" not in rejected
    parts = [(each.role == "assistant", b) for each in messages for b in _blocks(each, signed)]
    turns = [
        {"role": "assistant" if by_model else "user", "content": [block for _, block in group]}
        for by_model, group in groupby(parts, itemgetter(0))
    ]
    tools = [
        {
            "name": tool.name,
            "description": tool.description,
            "input_schema": portable_parameters(tool.parameters),
        }
        for tool in request.tools
    ]
    choice = "auto" if "tool_choice" in rejected else _CHOICES[request.tool_choice]
    # Caching is opt-in and writing costs extra, so a one-off question is not cached.
    is_cached = (tools or len(turns) > 1) and "cache_control" not in rejected
    return without_none(
        {
            "model": endpoint.model,
            "system": system.strip() or None,
            "messages": turns,
            "stream": True,
            "max_tokens": request.max_tokens or _DEFAULT_MAX_TOKENS,
            "tools": tools or None,
            "tool_choice": {"type": choice} if tools else None,
            "cache_control": {"type": "ephemeral"} if is_cached else None,
        }
    )


def _blocks(message: ChatMessage, with_signed: bool) -> list[JsonObject]:
    text = message.content if message.content.strip() else None
    if message.role == "tool":
        result = {"content": text or _BLANK, "is_error": message.is_error}
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, **result}]
    if message.role != "assistant":
        return [{"type": "text", "text": text or _BLANK}]
    blocks: list[JsonObject] = [{"type": "text", "text": text}] if text else []
    blocks += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.tool_calls
    ]
    for part in message.signed if with_signed else ():
        blocks.insert(part.position, part.data)
    return blocks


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
                self._stop(chunk["delta"])
            case "message_stop":
                self._reply.ended = True

    def _open(self, index: int, block: JsonObject) -> None:
        reply = self._reply
        match block["type"]:
            case "text":
                reply.write("text", block.get("text"))
            case "tool_use":
                arguments = block.get("input") or ""
                self._calls[index] = PartialCall(block.get("id"), str(block["name"]), arguments)
                reply.calls.append(self._calls[index])
            case "thinking" | "redacted_thinking":
                self._thinking[index] = block
                before = len(reply.signed) + bool(reply.written("text").strip()) + len(reply.calls)
                reply.signed.append(Signed(block, before))

    def _extend(self, index: int, delta: JsonObject) -> None:
        match delta["type"]:
            case "text_delta":
                self._reply.write("text", delta["text"])
            case "input_json_delta" if delta["partial_json"]:
                call = self._calls[index]
                so_far = call.arguments if isinstance(call.arguments, str) else ""
                call.arguments = so_far + delta["partial_json"]
            case "thinking_delta":
                block = self._thinking[index]
                block["thinking"] = block.get("thinking", "") + delta["thinking"]
                self._reply.write("thinking", delta["thinking"])
            case "signature_delta":
                self._thinking[index]["signature"] = delta["signature"]

    def _stop(self, delta: JsonObject) -> None:
        if reason := delta.get("stop_reason"):
            self._reply.stop_reason = str(reason)
        if reason == "refusal":
            details = delta.get("stop_details") or {}
            self._reply.refusal = str(details.get("explanation") or "")

    def _count(self, holder: JsonObject) -> None:
        self._counts |= without_none(holder.get("usage") or {})
        sent = sum(self._counts.get(name, 0) for name in _INPUT_COUNTS)
        self._reply.count(sent, self._counts.get("output_tokens"))
