"""Chat Completions, as OpenAI and the many servers that follow it speak it."""

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.llm.endpoints import Endpoint
from highway_engine.llm.messages import ChatMessage, Usage
from highway_engine.llm.request import PartialCall, PartialReply, Request
from highway_engine.llm.schemas import compact, without_none

PATH = "/chat/completions"


def headers(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}


def body(endpoint: Endpoint, request: Request) -> JsonObject:
    tools = [
        {"type": "function", "function": msgspec.structs.asdict(tool)}
        for tool in request.callable_tools
    ]
    # OpenAI's reasoning models refuse the old name, and other servers ignore the new one.
    hosted = ".openai.com/" in endpoint.url or ".azure.com/" in endpoint.url
    schema = request.output_schema and {
        "type": "json_schema",
        "json_schema": {"name": "answer", "schema": request.output_schema},
    }
    return without_none(
        {
            "model": endpoint.model,
            "messages": [_message(message) for message in request.messages],
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": tools or None,
            "tool_choice": request.tool_choice if tools else None,
            "temperature": request.temperature,
            "max_completion_tokens" if hosted else "max_tokens": request.max_tokens,
            "response_format": schema or None,
        }
    )


def _message(message: ChatMessage) -> JsonObject:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": compact(call.arguments)},
        }
        for call in message.tool_calls
    ]
    return without_none(
        {
            "role": message.role,
            "content": message.content,
            "tool_calls": calls or None,
            "tool_call_id": message.tool_call_id,
        }
    )


class Reader:
    def __init__(self, reply: PartialReply) -> None:
        self._reply = reply
        self._open_calls: dict[int | None, PartialCall] = {}

    def read(self, chunk: JsonObject) -> None:
        reply = self._reply
        if usage := chunk.get("usage"):
            reply.usage = Usage(usage.get("prompt_tokens", 0), usage.get("completion_tokens", 0))
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            reply.write("thinking", delta.get("reasoning") or delta.get("reasoning_content"))
            reply.write("text", delta.get("content") or delta.get("refusal"))
            for fragment in delta.get("tool_calls") or ():
                self._add(fragment)
            if reason := choice.get("finish_reason"):
                reply.ended, reply.truncated = True, reason == "length"

    def _add(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or {}
        call_id, name, index = fragment.get("id"), function.get("name"), fragment.get("index")
        call = self._open_calls.get(index)
        # Some servers give every call index 0, and some give no ids. Then a call opens with
        # an id of its own, or with a name after arguments that are complete.
        if (
            call is None
            or (name and call_id and call.id and call_id != call.id)
            or (name and _is_complete(call))
        ):
            call = self._open_calls[index] = PartialCall(call_id, "")
            self._reply.calls.append(call)
        call.name = call.name or name or ""
        piece = function.get("arguments") or ""
        call.arguments += piece if isinstance(piece, str) else compact(piece)


def _is_complete(call: PartialCall) -> bool:
    try:
        msgspec.json.decode(call.arguments, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
