"""Chat Completions, as self-hosted servers such as vLLM and llama.cpp speak it."""

from collections.abc import Set

import msgspec

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm.files import with_headings
from highway_engine.llm.messages import Channel, ChatMessage, ToolCall, ToolSchema
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.history import alternating, with_files_after_results
from highway_engine.llm.providers.partial import PartialCall, PartialReply
from highway_engine.llm.providers.placeholders import placeholder
from highway_engine.llm.schemas import compact, portable_parameters, without_none

PATH = "/chat/completions"

_THINKING_FIELDS = ("reasoning_content", "reasoning")
_ONLY_TEXT = frozenset({"role", "content"})  # the fields of nearly every chunk
_NO_ARGUMENTS = "{}"


def body(endpoint: Endpoint, request: ModelRequest, rejected: Set[str]) -> JsonObject:
    tools = [function_tool(t, portable_parameters(t.parameters)) for t in request.callable_tools]
    schema = request.output_schema and {
        "type": "json_schema",
        "json_schema": {"name": "answer", "schema": request.output_schema},
    }
    template_options = without_none({"enable_thinking": request.thinking})
    optional = {
        "stream_options": {"include_usage": True},
        "tool_choice": request.tool_choice if tools else None,
        "temperature": request.temperature,
        "response_format": schema or None,
        "reasoning_effort": request.effort,
        "chat_template_kwargs": template_options or None,
    }
    shaped = with_files_after_results(alternating(request.messages))
    model = str(endpoint)
    messages = [_message(each, model, rejected) for each in shaped]
    return without_none(
        {
            "model": endpoint.model,
            "messages": messages,
            "stream": True,
            "tools": tools or None,
            # Some servers ignore the newer name, so it is only for those that reject the older.
            "max_completion_tokens"
            if "max_tokens" in rejected
            else "max_tokens": request.max_tokens,
            **{name: value for name, value in optional.items() if name not in rejected},
        }
    )


def function_tool(tool: ToolSchema, parameters: JsonObject) -> JsonObject:
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _message(message: ChatMessage, model: str, rejected: Set[str]) -> JsonObject:
    own, content = message.data_from(model), _content(message)
    sent: JsonObject = {"role": message.role}
    if content or not message.tool_calls:
        sent["content"] = content
    if message.tool_calls:
        sent["tool_calls"] = [_call(call) for call in message.tool_calls]
    if message.tool_call_id is not None:
        sent["tool_call_id"] = message.tool_call_id
    if own:
        for name in (*_THINKING_FIELDS, "reasoning_details"):
            if name in own and name not in rejected:
                sent[name] = own[name]
        for position, call in enumerate(sent.get("tool_calls", ())):
            if extra := own.get("extra_content", {}).get(str(position)):
                call["extra_content"] = extra
    return sent


def _call(call: ToolCall) -> JsonObject:
    function = {"name": call.name, "arguments": compact(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}


def _content(message: ChatMessage) -> str | list[JsonObject]:
    if not message.attachments:
        return message.content
    parts: list[JsonObject] = [{"type": "text", "text": with_headings(message)}]
    for file in message.attachments:
        url = f"data:{file.media_type};base64,{placeholder(file)}"
        parts.append(
            {"type": "image_url", "image_url": {"url": url}}
            if file.is_image
            else {"type": "file", "file": {"filename": file.name, "file_data": url}}
        )
    return parts


class Reader:
    """Keeps the thinking, to send it back in the field in which it came."""

    def __init__(self, reply: PartialReply) -> None:
        self._reply = reply
        self._open_calls: dict[int | None, PartialCall] = {}
        self._thinking_field: str | None = None

    def read(self, chunk: JsonObject) -> None:
        if usage := chunk.get("usage"):
            sent, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            # Some servers count thinking only in the total.
            written = max(written, (usage.get("total_tokens") or 0) - sent)
            self._reply.count(sent, written, min(cached, sent))
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            if type(text := delta.get("content")) is str and _ONLY_TEXT.issuperset(delta):
                self._reply.write_raw("text", text)
            else:
                self._extend(delta)
            if (reason := choice.get("finish_reason")) and not self._reply.ended:
                self._reply.end_raw(str(reason))
                if self._thinking_field:
                    self._reply.to_send_back[self._thinking_field] = self._reply.written("thinking")

    def _extend(self, delta: JsonObject) -> None:
        reply = self._reply
        for name in _THINKING_FIELDS:
            if thought := delta.get(name):
                self._thinking_field = name
                reply.write_raw("thinking", thought)
                break
        self._write("text", delta.get("content"))
        reply.refusal += delta.get("refusal") or ""
        if details := delta.get("reasoning_details"):
            reply.to_send_back.setdefault("reasoning_details", []).extend(details)
        for fragment in delta.get("tool_calls") or ():
            self._add(fragment)

    def _write(self, channel: Channel, content: Json) -> None:
        if isinstance(content, list):
            for part in content:
                self._write(channel, part)
        elif isinstance(content, dict):
            is_thought = content.get("type") in ("thinking", "reasoning")
            inner = content.get("thinking") or content.get("text")
            self._write("thinking" if is_thought else channel, inner)
        else:
            self._reply.write_raw(channel, content)

    def _add(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or {}
        call_id, name, index = fragment.get("id"), function.get("name"), fragment.get("index")
        piece = function.get("arguments") or ""
        piece = piece if isinstance(piece, str) else compact(piece)
        call = self._open_calls.get(index)
        if call is None or _opens_another(call, call_id, name, piece):
            call = self._open_calls[index] = PartialCall(call_id, "")
            self._reply.calls.append(call)
        call.name = call.name or str(name or "")
        # An empty object may come before the real arguments, or after them.
        if call.arguments.strip() == _NO_ARGUMENTS and piece.strip():
            call.arguments = piece
        elif not (piece == _NO_ARGUMENTS and _is_complete(call)):
            call.arguments += piece
        if extra := fragment.get("extra_content"):
            position = [each is call for each in self._reply.calls].index(True)
            self._reply.to_send_back.setdefault("extra_content", {})[str(position)] = extra


def _opens_another(call: PartialCall, call_id: Json, name: Json, piece: str) -> bool:
    """Some servers give every call index 0, some give no ids, and some repeat id and name."""
    if not name:
        return False
    if call_id and call.id and call_id != call.id:
        return True
    if not _is_complete(call):
        return False
    if name != call.name:
        return True
    if piece in ("", _NO_ARGUMENTS):
        return not call_id
    return str(call.arguments) != _NO_ARGUMENTS


def _is_complete(call: PartialCall) -> bool:
    try:
        msgspec.json.decode(call.arguments.encode(errors="replace"), type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
