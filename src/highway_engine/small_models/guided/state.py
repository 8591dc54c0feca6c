"""The state of a conversation, worked out from its messages on every call."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import takewhile

import msgspec

from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm import ChatMessage, Draft, ToolCall

_MAX_MESSAGE_LENGTH = 2000


class FinishedCall(msgspec.Struct):
    """A tool call and its result."""

    call: ToolCall
    result: Json
    failed: bool
    request: str
    """The user's message that led to the call."""


class DialogueState:
    def __init__(self, messages: Sequence[ChatMessage], now: datetime, grounding: bool) -> None:
        self.messages = messages
        self.now = now
        self.grounding = grounding
        self.finished_calls = list(_finished_calls(messages))[::-1]
        """Newest first."""
        self._replies = [message for message in reversed(messages) if message.role == "assistant"]
        unanswered = _since(messages, lambda m: m.role == "assistant")
        typed = "\n".join(m.content for m in unanswered if m.role == "user" and not m.name)
        self.user_text = typed[-_MAX_MESSAGE_LENGTH:]
        """What the user has typed since the model's last reply."""
        recent = _since(messages, lambda m: m.role == "assistant" and not m.cut_short)
        self.unreported = [m for m in recent if m.role == "tool" or (m.role == "user" and m.name)]
        """The results and notices that the user has not been told of."""

    @property
    def latest_success(self) -> FinishedCall | None:
        return next((finished for finished in self.finished_calls if not finished.failed), None)

    def last_call_failed_with(self, code: str) -> bool:
        """Whether the latest draft was called, and failed with this error code."""
        if not (self.finished_calls and (draft := self.draft)) or draft.missing:
            return False
        latest = self.finished_calls[0]
        return (
            latest.failed and isinstance(latest.result, dict) and latest.result.get("code") == code
        )

    @property
    def previous_user_text(self) -> str:
        """The user's message before this one, unless a tool has run since or they stopped it."""
        recent = _since(self.messages, lambda m: m.role == "tool" or m.cut_short == "stopped")
        typed = [m.content for m in reversed(recent) if m.role == "user" and not m.name]
        previous = next((text for text in typed if text not in self.user_text), "")
        return previous[-_MAX_MESSAGE_LENGTH:]

    @property
    def draft(self) -> Draft | None:
        return next((reply.draft for reply in self._replies if reply.draft), None)

    def draft_of(self, tool: str) -> Draft | None:
        drafts = (reply.draft for reply in self._replies if reply.draft)
        return next((draft for draft in drafts if draft.tool == tool), None)

    def is_unfinished(self, tool: str) -> bool:
        draft = self.draft_of(tool)
        return bool(draft and draft.missing)

    def last_call_of(self, tool: str) -> FinishedCall | None:
        return next((each for each in self.finished_calls if each.call.name == tool), None)

    def facts(self, besides: str) -> JsonObject:
        """The arguments and result fields of other tools' successful calls. The newest wins."""
        facts: JsonObject = {}
        for finished in reversed(self.finished_calls):
            if not finished.failed and finished.call.name != besides:
                facts |= finished.result if isinstance(finished.result, dict) else {}
                facts |= finished.call.arguments
        return facts


def json_or_text(content: str) -> Json:
    try:
        return decode(content)
    except msgspec.DecodeError:
        return content


def _since(
    messages: Sequence[ChatMessage], is_start: Callable[[ChatMessage], bool]
) -> list[ChatMessage]:
    """The messages after the latest one that matches."""
    return list(takewhile(lambda message: not is_start(message), reversed(messages)))[::-1]


def _finished_calls(messages: Sequence[ChatMessage]) -> Iterator[FinishedCall]:
    calls: dict[str | None, tuple[ToolCall, str]] = {}
    typed = ""
    for message in messages:
        if message.role == "user" and not message.name:
            typed = message.content[-_MAX_MESSAGE_LENGTH:]
        calls |= {call.id: (call, typed) for call in message.tool_calls}
        if message.tool_call_id in calls:
            call, request = calls[message.tool_call_id]
            yield FinishedCall(call, json_or_text(message.content), message.is_error, request)
