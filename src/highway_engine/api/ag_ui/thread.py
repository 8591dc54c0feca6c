"""Translates a conversation, and each change to it, into AG-UI's events."""

import msgspec

from highway_engine.chat.events import MessageDelta, MessageDiscarded
from highway_engine.chat.parts import ToolCall
from highway_engine.chat.reducer import Conversation, MessageAdded, OpenApproval, TranscriptMessage
from highway_engine.core.events import (
    LogEvent,
    VariableSet,
    WorkflowCancelled,
    WorkflowCompleted,
    WorkflowFailed,
)
from highway_engine.core.values import JsonObject


class Thread:
    """A conversation as one client sees it, which includes the messages that are open there."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self._open_texts: set[str] = set()
        self._open_thinking: set[str] = set()

    def apply(self, event: LogEvent) -> list[JsonObject]:
        match change := self.conversation.apply(event):
            case MessageDelta(channel="thinking"):
                return self._stream_thinking(change)
            case MessageDelta():
                return self._stream_text(change.message_id, change.text, "assistant", change.agent)
            case MessageDiscarded():
                return self._discard(change.message_id)
            case MessageAdded(message, streamed) if message.client_id is None:
                return self._complete(message, streamed)
            case VariableSet():
                return [self._state_snapshot()]
        return []

    def snapshots(self, without: str | None = None) -> list[JsonObject]:
        messages = [each for each in messages_of(self.conversation) if each["id"] != without]
        return [{"type": "MESSAGES_SNAPSHOT", "messages": messages}, self._state_snapshot()]

    def finish(self, ids: JsonObject) -> list[JsonObject]:
        """The last events of a response. `ids` holds its `threadId` and `runId`."""
        unfinished = sorted(self._open_texts | self._open_thinking)
        events = [event for message_id in unfinished for event in self._close(message_id)]
        conversation, result = self.conversation, None
        error = conversation.failed_reply.error if conversation.failed_reply else None
        was_stopped = conversation.last_turn and conversation.last_turn.status == "stopped"
        if end := conversation.run_end:
            error = end.error if isinstance(end, WorkflowFailed) else None
            result = end.output if isinstance(end, WorkflowCompleted) else None
            was_stopped = isinstance(end, WorkflowCancelled)
        if error:
            failure = {"message": error["message"], "code": error["code"]}
            return [*events, {"type": "RUN_ERROR", **failure}]
        outcome: JsonObject = {"type": "cancelled" if was_stopped else "success"}
        if interrupts := [_interrupt(approval) for approval in conversation.approvals.values()]:
            outcome = {"type": "interrupt", "interrupts": interrupts}
        return [*events, _without_nulls(type="RUN_FINISHED", **ids, outcome=outcome, result=result)]

    def _state_snapshot(self) -> JsonObject:
        return {"type": "STATE_SNAPSHOT", "snapshot": dict(self.conversation.variables)}

    def _stream_thinking(self, delta: MessageDelta) -> list[JsonObject]:
        message = {"messageId": f"{delta.message_id}-thinking"}
        events: list[JsonObject] = []
        if delta.message_id not in self._open_thinking:
            self._open_thinking.add(delta.message_id)
            events.append({"type": "REASONING_START", **message})
            events.append({"type": "REASONING_MESSAGE_START", **message, "role": "reasoning"})
        return [*events, {"type": "REASONING_MESSAGE_CONTENT", **message, "delta": delta.text}]

    def _stream_text(self, id: str, text: str, role: str, agent: str | None) -> list[JsonObject]:
        if not text:
            return []
        events = self._close_thinking(id)
        if id not in self._open_texts:
            self._open_texts.add(id)
            events.append(
                _without_nulls(type="TEXT_MESSAGE_START", messageId=id, role=role, name=agent)
            )
        return [*events, {"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text}]

    def _complete(self, message: TranscriptMessage, streamed: str) -> list[JsonObject]:
        if result := message.tool_result:
            fields = {"content": result.content, "toolCallId": result.tool_call_id}
            return [{"type": "TOOL_CALL_RESULT", "messageId": message.id, **fields}]
        text, events = message.content, []
        if not text.startswith(streamed):  # the client joined in the middle of this reply
            streamed, events = "", self._discard(message.id)
        events += self._stream_text(message.id, text[len(streamed) :], message.role, message.agent)
        events += self._close(message.id)
        for call in message.tool_calls:
            about = {"toolCallId": call.id}
            start = {"toolCallName": call.name, "parentMessageId": message.id}
            events.append({"type": "TOOL_CALL_START", **about, **start})
            events.append({"type": "TOOL_CALL_ARGS", **about, "delta": _arguments(call)})
            events.append({"type": "TOOL_CALL_END", **about})
        return events

    def _discard(self, message_id: str) -> list[JsonObject]:
        """The protocol cannot take text back, so the whole transcript is sent without it."""
        events = self._close(message_id)
        return events and events + self.snapshots(without=message_id)

    def _close(self, message_id: str) -> list[JsonObject]:
        events = self._close_thinking(message_id)
        if message_id in self._open_texts:
            self._open_texts.remove(message_id)
            events.append({"type": "TEXT_MESSAGE_END", "messageId": message_id})
        return events

    def _close_thinking(self, message_id: str) -> list[JsonObject]:
        if message_id not in self._open_thinking:
            return []
        self._open_thinking.remove(message_id)
        types = "REASONING_MESSAGE_END", "REASONING_END"
        return [{"type": type, "messageId": f"{message_id}-thinking"} for type in types]


def messages_of(conversation: Conversation) -> list[JsonObject]:
    messages = [*conversation.messages.values(), *conversation.queued.values()]
    return [_message(message) for message in messages if message.content or message.tool_calls]


def _message(message: TranscriptMessage) -> JsonObject:
    """A user's message keeps the id that its client gave it."""
    fields = {"id": message.client_id or message.id, "role": message.role}
    if result := message.tool_result:
        return {**fields, "content": result.content, "toolCallId": result.tool_call_id}
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": _arguments(c)}}
        for c in message.tool_calls
    ]
    return _without_nulls(
        **fields, content=message.content, name=message.agent, toolCalls=calls or None
    )


def _arguments(call: ToolCall) -> str:
    return msgspec.json.encode(call.arguments).decode()


def _interrupt(approval: OpenApproval) -> JsonObject:
    request, call_ids = approval.request, approval.tool_call_ids
    answer = _without_nulls(
        approved={"type": "boolean"}, comment={"type": "string"}, arguments=request.arguments_schema
    )
    return _without_nulls(
        id=request.approval_key,
        reason="tool_call" if call_ids else "confirmation",
        message=request.description or request.title,
        toolCallId=call_ids[0] if len(call_ids) == 1 else None,
        responseSchema={"type": "object", "properties": answer, "required": ["approved"]},
        expiresAt=request.expires_at,
        metadata=_without_nulls(approvalData=request.approval_data),
    )


def _without_nulls(**fields: object) -> JsonObject:
    """The protocol's clients refuse null for an optional field."""
    return {name: value for name, value in fields.items() if value is not None}
