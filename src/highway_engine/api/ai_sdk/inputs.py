"""The request of the AI SDK's default chat transport, and what it may have that is new."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

import msgspec

from highway_engine.api.turns import Envelope, message_options, newest_first
from highway_engine.chat.client_tools import ClientToolResult
from highway_engine.core.errors import InvalidInput
from highway_engine.core.values import JsonObject
from highway_engine.schemas.approvals import Consent
from highway_engine.service.inputs import convert, parse_json
from highway_engine.service.operations.approvals import ApprovalAnswer
from highway_engine.service.operations.conversation import (
    InlineFile,
    PostedMessage,
    Regenerate,
    TurnInput,
)

REPLY_SUFFIX = "-reply"
"""All that follows a user's message is one message in the SDK, with that one's id and this."""
UNFINISHED = "streaming"
"""The `status` in a reply's metadata until its stream has ended."""

_STORED_FILE = re.compile(r"/api/v1/files/([0-9a-f-]{36})$")


class AiSdkTool(msgspec.Struct, rename="camel"):
    description: str = ""
    parameters: JsonObject | None = None
    input_schema: JsonObject | None = None
    """The SDK's name for `parameters`."""


class AiSdkRequest(msgspec.Struct, rename="camel"):
    id: str
    """Names the thread."""
    messages: list[msgspec.Raw]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None
    tools: dict[str, AiSdkTool] | None = None
    """The tools that run in the page, by name."""
    timezone: str | None = None


class _ApprovalState(msgspec.Struct):
    id: str
    approved: bool | None = None
    reason: str | None = None


class UiPart(msgspec.Struct, rename="camel"):
    """The fields that are read of any type of part."""

    type: str
    state: str | None = None
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    provider_executed: bool | None = None
    output: Any = None
    error_text: str | None = None
    approval: _ApprovalState | None = None


class UiMessage(msgspec.Struct):
    id: str
    parts: list[UiPart]
    metadata: Any = None


def read_input(request: AiSdkRequest) -> tuple[TurnInput, UiMessage | None]:
    """The input, and the assistant's message that it answers: the last, unless one is named."""
    tools = [
        {"name": name, "description": t.description, "parameters": t.parameters or t.input_schema}
        for name, t in (request.tools or {}).items()
    ]
    sent, reply = TurnInput(options=message_options(tools, request.timezone)), None
    for envelope, data in _from_named(request):
        if envelope.role == "user":
            sent.messages.insert(0, _user_message(envelope.id, data))
        elif envelope.role == "assistant":
            reply = convert(parse_json(data), UiMessage, "The assistant's last message")
            _read_reply(reply, sent)
            break
        elif not sent.messages:
            raise InvalidInput(
                "A page cannot send a system message. The agent has its instructions."
            )
    if request.trigger == "regenerate-message" and not sent.messages:
        raise InvalidInput("Only a reply to a user's message can be regenerated.")
    # An edit names its message. If nothing was changed, the user still expects a new reply.
    is_named = bool(sent.messages) and request.message_id == sent.messages[-1].id
    if is_named or request.trigger == "regenerate-message":
        sent.regenerate = Regenerate.YES
    # If the edited message had been refused, the chat lacks it, so the edit goes by its place.
    sent.replaces_next = is_named and request.trigger == "submit-message"
    return sent, reply


def _from_named(request: AiSdkRequest) -> Iterator[tuple[Envelope, bytes]]:
    """The user may answer a call in an earlier reply, and the SDK then continues that message."""
    if request.trigger == "submit-message" and request.message_id:
        messages = newest_first(request.messages)
        for envelope, data in messages:
            if envelope.id == request.message_id:
                return chain([(envelope, data)], messages)
    return newest_first(request.messages)


def _user_message(message_id: str, data: bytes) -> PostedMessage:
    try:
        parts = convert(parse_json(data), UiMessage, "A user's message").parts
    except InvalidInput as error:
        return PostedMessage(message_id, problem=str(error))
    text = "\n".join(part.text for part in parts if part.type == "text")
    return PostedMessage(message_id, text, [_file(part) for part in parts if part.type == "file"])


def _file(part: UiPart) -> InlineFile | str:
    if not part.url.startswith("data:") and (stored := _STORED_FILE.search(part.url)):
        return stored[1]
    return InlineFile(part.url, part.media_type, part.filename or "")


def _read_reply(reply: UiMessage, sent: TurnInput) -> None:
    sent.previous_id = reply.id.removesuffix(REPLY_SUFFIX)
    sent.stops_turn = (
        isinstance(reply.metadata, dict) and reply.metadata.get("status") == UNFINISHED
    )
    for part in reply.parts:
        if part.state == "approval-responded" and (answer := part.approval):
            details = Consent(answer.reason)
            sent.answers.append(ApprovalAnswer(answer.id, answer.approved is True, details))
        elif part.tool_call_id and not part.provider_executed:
            if part.state == "output-available":
                sent.client_results.append(ClientToolResult(part.tool_call_id, part.output))
            elif part.state == "output-error":
                error = part.error_text or "The tool failed."
                sent.client_results.append(ClientToolResult(part.tool_call_id, error=error))
