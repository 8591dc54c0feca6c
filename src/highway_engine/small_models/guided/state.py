"""The state of a conversation, worked out from its messages on every call."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import takewhile, zip_longest

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage
from highway_engine.small_models.guided.results import outcome_of, rows_in, sub_agent_report

_MAX_MESSAGE_LENGTH = 2000


class DialogueState:
    def __init__(self, messages: Sequence[ChatMessage], now: datetime) -> None:
        self.messages, self.now = messages, now
        self.user_texts = [
            text
            for message, following in zip_longest(messages, messages[1:])
            if not (following and following.cut_short == "stopped")
            for text in _typed(message)
        ]
        unanswered = _since(messages, _is_answer)
        self.latest = "\n".join(text for message in unanswered for text in _typed(message))
        """What the user has typed that no agent has answered."""
        self.passed_on = {m.name for m in unanswered if _typed(m) or _is_hand_over(m.name or "")}
        """The agents that have already passed that on, by their tools' names."""
        recent = _since(messages, lambda m: m.role == "assistant" and not m.cut_short)
        self.unreported = [m for m in recent if _is_result(m) and m.name not in self.passed_on]
        """The results and notices that the user has not been told of."""
        self.draft = next((m.draft for m in reversed(messages) if m.draft), None)
        self.missing = self.draft.missing if self.draft else []
        self.waiting = self.draft.arguments if self.draft and self.missing else {}
        """The arguments that have been collected while others are asked for."""
        outcomes = [outcome_of(message) for message in messages if _is_result(message)]
        self.results = [each.value for each in reversed(outcomes) if not each.failed]
        """Newest first."""
        self.rows = [row for result in self.results for row in rows_in(result)]

    def earlier_arguments(self) -> list[JsonObject]:
        """Those of each call that was made or begun, newest first."""
        return [
            each.arguments
            for message in reversed(self.messages)
            for each in (*message.tool_calls, message.draft)
            if each
        ]

    def last_success_of(self, tool: str) -> tuple[JsonObject, Json] | None:
        """The arguments and result of its latest call, if that worked."""
        for message in reversed(self.messages):
            if message.role == "tool" and message.name == tool:
                calls = (call for each in reversed(self.messages) for call in each.tool_calls)
                call = next((call for call in calls if call.id == message.tool_call_id), None)
                outcome = outcome_of(message)
                return (call.arguments, outcome.value) if call and not outcome.failed else None
        return None

    def collected_for(self, tool: str) -> JsonObject:
        """The arguments so far of a call that is still waiting for others."""
        drafts = (m.draft for m in reversed(self.messages) if m.draft and m.draft.tool == tool)
        draft = next(drafts, None)
        return draft.arguments if draft and draft.missing else {}


def _is_result(message: ChatMessage) -> bool:
    return message.role == "tool" or (message.role == "user" and bool(message.name))


def _is_answer(message: ChatMessage) -> bool:
    calls = message.tool_calls
    return message.role == "assistant" and not (calls and _is_hand_over(calls[0].name))


def _is_hand_over(tool: str) -> bool:
    return tool == "hand_back" or tool.startswith("transfer_to_")


def _typed(message: ChatMessage) -> list[str]:
    """The user's words in it. A sub-agent that hands the chat back leaves their last ones open."""
    if not _is_result(message):
        return [message.content[-_MAX_MESSAGE_LENGTH:]] if message.role == "user" else []
    report = sub_agent_report(message)
    said = report.user_said[-1:] if report and report.handed_back else []
    return [text[-_MAX_MESSAGE_LENGTH:] for text in said]


def _since(
    messages: Sequence[ChatMessage], is_start: Callable[[ChatMessage], bool]
) -> list[ChatMessage]:
    """The messages after the latest one that matches."""
    return list(takewhile(lambda message: not is_start(message), reversed(messages)))[::-1]
