"""Where a conversation stands, read afresh from its messages on every call."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import takewhile

import msgspec

from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm.messages import ChatMessage, Draft, ToolCall

_LONGEST_MESSAGE = 2000


class Outcome(msgspec.Struct):
    call: ToolCall
    result: Json
    failed: bool
    request: str
    """The user's message that led to the call."""


class Situation:
    def __init__(self, messages: Sequence[ChatMessage], now: datetime) -> None:
        self.messages = messages
        self.now = now
        self.outcomes = list(_outcomes(messages))[::-1]
        """Newest first."""
        self._replies = [message for message in reversed(messages) if message.role == "assistant"]
        unanswered = _since(messages, lambda m: m.role == "assistant")
        typed = "\n".join(m.content for m in unanswered if m.role == "user" and not m.name)
        self.said = typed[-_LONGEST_MESSAGE:]
        """What the user has typed since the model last spoke."""
        untold = _since(messages, lambda m: m.role == "assistant" and not m.cut_short)
        self.news = [m for m in untold if m.role == "tool" or (m.role == "user" and m.name)]
        """The results and notices that the user has not been told of."""

    @property
    def latest_success(self) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if not outcome.failed), None)

    def was_cut_off(self, code: str) -> bool:
        """Whether the latest move was a call that ended with this code, instead of running."""
        if not (self.outcomes and (draft := self.draft)) or draft.missing:
            return False
        latest = self.outcomes[0]
        return (
            latest.failed and isinstance(latest.result, dict) and latest.result.get("code") == code
        )

    @property
    def said_before(self) -> str:
        """The user's message before this one, unless a tool has run since or they stopped it."""
        recent = _since(self.messages, lambda m: m.role == "tool" or m.cut_short == "stopped")
        typed = [m.content for m in reversed(recent) if m.role == "user" and not m.name]
        return next((text for text in typed if text not in self.said), "")[-_LONGEST_MESSAGE:]

    @property
    def draft(self) -> Draft | None:
        return next((reply.draft for reply in self._replies if reply.draft), None)

    def draft_of(self, tool: str) -> Draft | None:
        drafts = (reply.draft for reply in self._replies if reply.draft)
        return next((draft for draft in drafts if draft.tool == tool), None)

    def is_unfinished(self, tool: str) -> bool:
        draft = self.draft_of(tool)
        return bool(draft and draft.missing)

    def outcome_of(self, tool: str) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if outcome.call.name == tool), None)

    def facts(self, besides: str) -> JsonObject:
        """The named values in other tools' successful calls and results. The newest wins."""
        facts: JsonObject = {}
        for outcome in reversed(self.outcomes):
            if not outcome.failed and outcome.call.name != besides:
                facts |= outcome.result if isinstance(outcome.result, dict) else {}
                facts |= outcome.call.arguments
        return facts


def parsed(content: str) -> Json:
    try:
        return decode(content)
    except msgspec.DecodeError:
        return content


def _since(
    messages: Sequence[ChatMessage], is_start: Callable[[ChatMessage], bool]
) -> list[ChatMessage]:
    """The messages after the latest one that matches."""
    return list(takewhile(lambda message: not is_start(message), reversed(messages)))[::-1]


def _outcomes(messages: Sequence[ChatMessage]) -> Iterator[Outcome]:
    calls: dict[str | None, tuple[ToolCall, str]] = {}
    typed = ""
    for message in messages:
        if message.role == "user" and not message.name:
            typed = message.content[-_LONGEST_MESSAGE:]
        calls |= {call.id: (call, typed) for call in message.tool_calls}
        if message.tool_call_id in calls:
            call, request = calls[message.tool_call_id]
            yield Outcome(call, parsed(message.content), message.is_error, request)
