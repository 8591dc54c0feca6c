"""Translates between the conversation's messages and Pydantic AI's."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from pydantic_ai import messages as ai
from pydantic_ai.durable_exec import JSON_CODEC

from highway_engine.core.files import File
from highway_engine.core.values import JsonObject, decode
from highway_engine.llm import ChatMessage, Reply, ToolCall, Usage
from highway_engine.llm.markers import NOTICE
from highway_engine.llm.providers.hosted.messages import request_part

RAW = "pydantic_ai"

_IS_JSON = {"is_json": True}
"""Marks a tool's result that was a dict or a list before it became text."""


def to_history(messages: Iterable[ChatMessage], files: Mapping[str, File]) -> list[ai.ModelMessage]:
    history: list[ai.ModelMessage] = []
    for message in messages:
        if message.role == "assistant":
            history.append(to_response(message))
        elif history and isinstance(last := history[-1], ai.ModelRequest):
            last.parts = [*last.parts, to_part(message, files)]
        else:
            history.append(ai.ModelRequest([to_part(message, files)]))
    return history


def to_response(message: ChatMessage) -> ai.ModelResponse:
    if raw := (message.raw or {}).get(RAW):
        response: ai.ModelResponse = JSON_CODEC.load(ai.ModelResponse, raw)
        return response
    text = [ai.TextPart(message.content)] if message.content else []
    calls = [ai.ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
    return ai.ModelResponse([*text, *calls])


def to_part(message: ChatMessage, files: Mapping[str, File]) -> ai.ModelRequestPart:
    if raw := (message.raw or {}).get(RAW):
        part: ai.ModelRequestPart = JSON_CODEC.load(ai.ModelRequestPart, raw)
        return part
    part = request_part(message, {}, {file_id: file.data for file_id, file in files.items()})
    if message.raw == _IS_JSON and isinstance(part, ai.ToolReturnPart):
        part.content = decode(message.content)
    return part


def from_history(history: Iterable[ai.ModelMessage]) -> Iterator[ChatMessage]:
    """System prompts are left out, so that each turn has those of the code that runs it."""
    for message in history:
        if isinstance(message, ai.ModelResponse):
            reply = ChatMessage("assistant", _text_of(message), _calls_of(message))
            if not all(map(_is_plain, message.parts)):
                reply.raw = {RAW: JSON_CODEC.dump(ai.ModelResponse, message)}
            yield reply
        else:
            yield from (
                _from_part(p) for p in message.parts if not isinstance(p, ai.SystemPromptPart)
            )


def from_response(response: ai.ModelResponse) -> Reply:
    used = response.usage
    return Reply(
        _text_of(response),
        tool_calls=_calls_of(response),
        usage=Usage(
            used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
        ),
        truncated=response.finish_reason == "length",
        raw={RAW: JSON_CODEC.dump(ai.ModelResponse, response)},
    )


def arguments_of(call: ai.ToolCallPart) -> JsonObject:
    with suppress(ValueError, AssertionError):  # the framework tells the model of broken JSON
        return call.args_as_dict()
    return {}


def _from_part(part: ai.ModelRequestPart) -> ChatMessage:
    if isinstance(part, ai.ToolReturnPart):
        text, is_error = part.model_response_str(wrap_if_error=False), part.outcome != "success"
        message = ChatMessage(
            "tool", text, tool_call_id=part.tool_call_id, name=part.tool_name, is_error=is_error
        )
        if not (is_error or part.files or part.metadata or part.tool_kind):
            message.raw = _IS_JSON if isinstance(part.content, dict | list) and text else None
            return message
    else:
        content = getattr(part, "content", "")
        message = ChatMessage("user", content if isinstance(content, str) else "", name=NOTICE)
    message.raw = {RAW: JSON_CODEC.dump(ai.ModelRequestPart, part)}
    return message


def _is_plain(part: ai.ModelResponsePart) -> bool:
    is_known = type(part) in (ai.TextPart, ai.ToolCallPart)
    return is_known and not (getattr(part, "id", None) or part.provider_details)


def _text_of(response: ai.ModelResponse) -> str:
    return response.text or ""


def _calls_of(response: ai.ModelResponse) -> list[ToolCall]:
    return [ToolCall(c.tool_call_id, c.tool_name, arguments_of(c)) for c in response.tool_calls]
