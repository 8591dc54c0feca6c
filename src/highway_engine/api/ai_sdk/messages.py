"""A conversation as the SDK's `UIMessage`s, for a page that is loaded again."""

from contextlib import suppress

import msgspec

from highway_engine.api.ai_sdk.inputs import REPLY_SUFFIX
from highway_engine.chat.reducer import Conversation, TranscriptMessage
from highway_engine.core.events import ApprovalRequested
from highway_engine.core.values import Json, JsonObject, decode


class AiSdkThread(msgspec.Struct):
    workflow_run_id: str | None
    """Null if the thread has not begun."""
    messages: list[JsonObject]
    """For the `messages` option of `useChat`."""


def ui_messages(conversation: Conversation, api_path: str) -> list[JsonObject]:
    messages: list[JsonObject] = []
    calls: dict[str, JsonObject] = {}
    for message in conversation.with_queued():
        if message.role == "user":
            messages.append(
                {"id": message.public_id, "role": "user", "parts": _user_parts(message, api_path)}
            )
        elif result := message.tool_result:
            calls.get(result.tool_call_id, {}).update(_finished_call(message))
        elif is_step(message):
            if not messages or messages[-1]["role"] == "user":
                after = messages[-1]["id"] if messages else ""
                messages.append({"id": after + REPLY_SUFFIX, "role": "assistant", "parts": []})
            parts = messages[-1]["parts"]
            parts.append({"type": "step-start"})
            if message.content:
                parts.append({"type": "text", "text": message.content, "state": "done"})
            for call in message.tool_calls:
                calls[call.id] = {
                    "type": f"tool-{call.name}",
                    "toolCallId": call.id,
                    "state": "input-available",
                    "input": call.arguments,
                    "providerExecuted": call.id not in conversation.client_calls,
                }
                parts.append(calls[call.id])
    for approval in conversation.approvals_for_user:
        if part := calls.get(next(iter(approval.tool_call_ids), "")):
            asked = {"id": approval.request.approval_key, "requestReason": reason(approval.request)}
            part.update(state="approval-requested", approval=asked)
    return messages


def is_step(message: TranscriptMessage) -> bool:
    """A failed reply is an error in the SDK, and no part of a message."""
    is_failure = message.role == "assistant" and message.error
    return bool(message.content or message.tool_calls) and not is_failure


def reason(request: ApprovalRequested) -> str:
    return str(request.description or request.title)


def call_outcome(result: TranscriptMessage) -> tuple[str, JsonObject]:
    """The state in which a tool's message leaves its call, and the fields of that state."""
    output: Json = result.content
    with suppress(msgspec.DecodeError):
        output = decode(output)
    if not result.error:
        return "output-available", {"output": output}
    if result.error["code"] == "rejected":
        return "output-denied", {}
    return "output-error", {"errorText": result.error["message"]}


def _finished_call(result: TranscriptMessage) -> JsonObject:
    state, fields = call_outcome(result)
    if state == "output-denied":  # the SDK's type for this state needs an approval
        fields = {"approval": {"id": result.id, "approved": False}}
    return {"state": state, **fields}


def _user_parts(message: TranscriptMessage, api_path: str) -> list[JsonObject]:
    files = [
        {
            "type": "file",
            "url": f"{api_path}/files/{file.file_id}",
            "mediaType": file.media_type,
            "filename": file.name,
        }
        for file in message.attachments
    ]
    return [*files, {"type": "text", "text": message.content}] if message.content else files
