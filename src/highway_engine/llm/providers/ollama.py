"""Ollama's native API. Its OpenAI-compatible one hides crashes and cannot set the context size."""

from collections.abc import Set

from highway_engine.core.values import JsonObject
from highway_engine.llm.files import with_headings
from highway_engine.llm.messages import ChatMessage, ToolSchema
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.endpoint import Endpoint
from highway_engine.llm.providers.openai import function_tool
from highway_engine.llm.providers.partial import PartialCall, PartialReply
from highway_engine.llm.providers.placeholders import placeholder
from highway_engine.llm.schemas import describe_keywords, portable_parameters, without_none

PATH = "/api/chat"

_EFFORTS = {"minimal": "low", "xhigh": "high", "max": "high"}  # Ollama has three levels

# Ollama drops these keywords before the model sees a tool.
_DROPPED = (
    *("format", "pattern", "const", "default", "oneOf", "allOf", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minLength", "maxLength", "minItems", "maxItems"),
)


def body(endpoint: Endpoint, request: ModelRequest, rejected: Set[str]) -> JsonObject:
    model = str(endpoint)
    options = {
        "num_ctx": endpoint.context_tokens,
        "temperature": request.temperature,
        "num_predict": request.max_tokens,
    }
    return without_none(
        {
            "model": endpoint.model,
            "messages": [_message(message, model) for message in request.messages],
            "stream": True,
            # Left on, these two drop the start of a long prompt and still answer 200.
            "truncate": False,
            "shift": False,
            "options": without_none(options),
            "tools": [_tool(tool) for tool in request.callable_tools] or None,
            "think": None if rejected & {"think", "thinking"} else _think(request),
            "format": request.output_schema,
        }
    )


def _think(request: ModelRequest) -> bool | str | None:
    if request.effort and request.thinking is not False:
        return _EFFORTS.get(request.effort, request.effort)
    return request.thinking


def _message(message: ChatMessage, model: str) -> JsonObject:
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
        for call in message.tool_calls
    ]
    return without_none(
        {
            "role": message.role,
            "content": with_headings(message),
            "images": [placeholder(file) for file in message.attachments] or None,
            "thinking": message.data_from(model).get("thinking"),
            "tool_calls": calls or None,
            "tool_call_id": message.tool_call_id,
            "tool_name": message.name,
        }
    )


def _tool(tool: ToolSchema) -> JsonObject:
    schema = portable_parameters(tool.parameters)
    properties = {
        name: describe_keywords(each, _DROPPED) if isinstance(each, dict) else {}
        for name, each in schema["properties"].items()
    }
    return function_tool(tool, schema | {"properties": properties})


class Reader:
    def __init__(self, reply: PartialReply) -> None:
        self._reply = reply

    def read(self, chunk: JsonObject) -> None:
        reply, message = self._reply, chunk.get("message") or {}
        reply.write_raw("thinking", message.get("thinking"))
        reply.write_raw("text", message.get("content"))
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], call["function"].get("arguments")
            last = reply.calls[-1] if reply.calls else None
            if last and last.id and last.id == call.get("id") and not last.arguments:
                reply.calls.pop()  # it was only announced
            reply.calls.append(PartialCall(call.get("id"), name, arguments))
        if chunk.get("done"):
            reply.end_raw(str(chunk.get("done_reason")))
            if thinking := reply.written("thinking"):
                reply.to_send_back["thinking"] = thinking
            reply.count(chunk.get("prompt_eval_count"), chunk.get("eval_count"))
