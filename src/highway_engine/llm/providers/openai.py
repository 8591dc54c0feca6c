"""Chat Completions, the API of OpenAI and of the many servers that copy it."""

from collections.abc import Sequence, Set

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.llm.messages import ChatMessage, Signed, ToolSchema
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.partial import PartialCall, PartialReply
from highway_engine.llm.schemas import compact, portable_parameters, without_none

PATH = "/chat/completions"
DEFAULT_CONTEXT_TOKENS = 128_000

# Gemini wants a signature on the first call of each reply. This is for calls that have none.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def headers(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}


def body(endpoint: Endpoint, request: ModelRequest, rejected: Set[str]) -> JsonObject:
    tools = [function_tool(t, portable_parameters(t.parameters)) for t in request.callable_tools]
    # OpenAI's reasoning models reject `max_tokens`, and other servers ignore its new name.
    new_name = "max_tokens" in rejected or any(
        host in endpoint.url for host in (".openai.com/", ".azure.com/")
    )
    schema = request.output_schema and {
        "type": "json_schema",
        "json_schema": {"name": "answer", "schema": request.output_schema},
    }
    optional = {
        "stream_options": {"include_usage": True},
        "tool_choice": request.tool_choice if tools else None,
        "temperature": request.temperature,
        "response_format": schema or None,
    }
    return without_none(
        {
            "model": endpoint.model,
            "messages": _messages(request.messages, is_gemini="gemini" in endpoint.model),
            "stream": True,
            "tools": tools or None,
            "max_completion_tokens" if new_name else "max_tokens": request.max_tokens,
            # Some models take tools on this API only if they may not reason.
            "reasoning_effort": "none" if "reasoning_effort" in rejected else None,
            **{name: value for name, value in optional.items() if name not in rejected},
        }
    )


def function_tool(tool: ToolSchema, parameters: JsonObject) -> JsonObject:
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _messages(messages: Sequence[ChatMessage], *, is_gemini: bool) -> list[JsonObject]:
    """Joins adjacent user or system messages: many chat templates need roles to alternate."""
    sent: list[JsonObject] = []
    for message in messages:
        if sent and sent[-1]["role"] == message.role and message.role in ("system", "user"):
            sent[-1]["content"] += f"\n\n{message.content}"
        else:
            sent.append(_message(message, is_gemini))
    return sent


def _message(message: ChatMessage, is_gemini: bool) -> JsonObject:
    calls: list[JsonObject] = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": compact(call.arguments)},
        }
        for call in message.tool_calls
    ]
    sent = without_none(
        {
            "role": message.role,
            "content": message.content or (None if calls else ""),
            "tool_calls": calls or None,
            "tool_call_id": message.tool_call_id,
        }
    )
    if is_gemini and calls:
        calls[0]["extra_content"] = _UNSIGNED
    for position, holder in enumerate([sent, *calls]):
        for part in message.signed:
            if part.position == position:
                holder |= part.data
    return sent


class Reader:
    def __init__(self, reply: PartialReply) -> None:
        self._reply = reply
        self._open_calls: dict[int | None, PartialCall] = {}
        self._must_return_reasoning = False

    def read(self, chunk: JsonObject) -> None:
        if usage := chunk.get("usage"):
            sent, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
            # Gemini and Grok count reasoning tokens only in the total.
            self._reply.count(sent, max(written, (usage.get("total_tokens") or 0) - sent))
        for choice in chunk.get("choices") or ():
            self._extend(choice.get("delta") or {})
            if (reason := choice.get("finish_reason")) and not self._reply.ended:
                self._stop(str(reason))

    def _extend(self, delta: JsonObject) -> None:
        reply = self._reply
        self._must_return_reasoning |= bool(delta.get("reasoning_content"))
        reply.write("thinking", delta.get("reasoning") or delta.get("reasoning_content"))
        reply.write("text", delta.get("content"))
        reply.refusal += delta.get("refusal") or ""
        for fragment in delta.get("tool_calls") or ():
            self._add(fragment)

    def _stop(self, reason: str) -> None:
        reply = self._reply
        reply.ended, reply.stop_reason = True, reason
        if self._must_return_reasoning and reply.calls:
            reply.signed.append(Signed({"reasoning_content": reply.written("thinking")}))

    def _add(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or {}
        call_id, name, index = fragment.get("id"), function.get("name"), fragment.get("index")
        piece = function.get("arguments") or ""
        call = self._open_calls.get(index)
        # Some servers give every call index 0, some give no ids, and some repeat id and name in
        # every fragment. So a call opens with a new id, or with a name after complete arguments.
        is_repeat = call and call_id and call_id == call.id and not piece
        if (
            call is None
            or (name and call_id and call.id and call_id != call.id)
            or (name and not is_repeat and _is_complete(call))
        ):
            call = self._open_calls[index] = PartialCall(call_id, "")
            self._reply.calls.append(call)
        call.name = call.name or str(name or "")
        call.arguments += piece if isinstance(piece, str) else compact(piece)
        if extra := fragment.get("extra_content"):
            position = [each is call for each in self._reply.calls].index(True) + 1
            self._reply.signed.append(Signed({"extra_content": extra}, position))


def _is_complete(call: PartialCall) -> bool:
    try:
        msgspec.json.decode(call.arguments, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
