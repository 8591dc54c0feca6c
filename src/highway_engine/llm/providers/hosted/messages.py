"""Translates between the stored messages and Pydantic AI's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic_ai import messages as ai

from highway_engine.core.values import JsonObject
from highway_engine.llm.files import with_headings
from highway_engine.llm.messages import ChatMessage
from highway_engine.llm.model import OnDelta
from highway_engine.llm.providers.history import alternating

FRESH_START = "fresh_start"
"""Marks a reply that was written without the thinking before it, which is then never sent again."""

_NOT_SENT_BACK = {"usage", "timestamp", "request_timestamp", "duration", "failed_attempts"}


def to_history(
    messages: Sequence[ChatMessage], model: str, contents: Mapping[str, bytes]
) -> list[ai.ModelMessage]:
    """`contents` has what stands for each file's bytes, by its id."""
    history: list[ai.ModelMessage] = []
    names = {call.id: call.name for message in messages for call in message.tool_calls}
    messages = alternating(messages)
    starts = [index for index, each in enumerate(messages) if FRESH_START in each.data_from(model)]
    for index, message in enumerate(messages):
        if message.role == "assistant":
            is_stale = starts and index < starts[-1]
            stored = None if is_stale else message.data_from(model).get("response")
            history.append(_response(message, stored))
        elif history and isinstance(last := history[-1], ai.ModelRequest):
            last.parts = [*last.parts, request_part(message, names, contents)]
        else:
            history.append(ai.ModelRequest([request_part(message, names, contents)]))
    return history


def to_send_back(response: ai.ModelResponse) -> JsonObject:
    """The response, if its provider has put more into it than the text and the calls.

    Those two are left blank. The stored message has them, and may be repaired or shortened later.
    """
    is_plain = all(
        isinstance(part, ai.TextPart | ai.ToolCallPart) and not (part.id or part.provider_details)
        for part in response.parts
    )
    if is_plain:
        return {}
    has_one_text = sum(isinstance(part, ai.TextPart) for part in response.parts) == 1
    parts = list(response.parts)
    for index, part in enumerate(parts):
        if isinstance(part, ai.ToolCallPart):
            parts[index] = replace(part, args=None)
        elif isinstance(part, ai.TextPart) and has_one_text:
            parts[index] = replace(part, content="")
    (stored,) = ai.ModelMessagesTypeAdapter.dump_python(
        [replace(response, parts=parts)],
        mode="json",
        exclude={0: _NOT_SENT_BACK},
        exclude_none=True,
    )
    return {"response": stored}


def request_part(
    message: ChatMessage, names: dict[str, str], contents: Mapping[str, bytes]
) -> ai.ModelRequestPart:
    content: str | list[ai.UserContent] = message.content
    if message.attachments:
        files = [
            ai.BinaryContent(contents[f.file_id], media_type=f.media_type, identifier=f.file_id)
            for f in message.attachments
        ]
        content = [with_headings(message), *files]
    if message.role == "system":
        return ai.SystemPromptPart(message.content)
    if message.role == "user":
        return ai.UserPromptPart(content)
    call_id = message.tool_call_id or ""
    return ai.ToolReturnPart(
        message.name or names.get(call_id, ""),
        content,
        call_id,
        outcome="failed" if message.is_error else "success",
    )


def _response(message: ChatMessage, stored: JsonObject | None) -> ai.ModelResponse:
    if stored:
        (response,) = ai.ModelMessagesTypeAdapter.validate_python([stored])
        assert isinstance(response, ai.ModelResponse)
        if len(response.tool_calls) == len(message.tool_calls):
            return _filled_in(response, message)
    text = [ai.TextPart(message.content)] if message.content.strip() else []
    calls = [ai.ToolCallPart(call.name, call.arguments, call.id) for call in message.tool_calls]
    return ai.ModelResponse([*text, *calls])


def _filled_in(response: ai.ModelResponse, message: ChatMessage) -> ai.ModelResponse:
    for part, call in zip(response.tool_calls, message.tool_calls, strict=True):
        part.tool_name, part.args, part.tool_call_id = call.name, call.arguments, call.id
    texts = [part for part in response.parts if isinstance(part, ai.TextPart)]
    if not texts and message.content.strip():
        response.parts = [*response.parts, ai.TextPart(message.content)]
    elif "".join(part.content for part in texts) != message.content:
        for text in texts:
            text.content = message.content if text is texts[0] else ""
    return response


def write_delta(event: ai.ModelResponseStreamEvent, write: OnDelta) -> None:
    match event:
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
            write("text", text)
        case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(text))):
            write("thinking", text)
        case ai.PartStartEvent(part=ai.TextPart(content=text)):
            write("text", text)
        case ai.PartStartEvent(part=ai.ThinkingPart(content=text)):
            write("thinking", text)
