"""The state of a conversation, worked out from its messages on every call."""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import takewhile, zip_longest

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage
from highway_engine.llm.markers import NUDGE
from highway_engine.small_models.guided.results import ParsedMessage, parse_results, rows_in

_MAX_MESSAGE_LENGTH = 2000


class DialogueState:
    def __init__(self, messages: Sequence[ChatMessage], now: datetime) -> None:
        self.messages, self.now = messages, now
        self.parsed = parsed = parse_results(messages)
        self.user_texts = [
            text
            for each, following in zip_longest(parsed, messages[1:])
            if not (following and following.cut_short == "stopped")
            for text in _typed(each)
        ]
        hand_overs = {m.tool_call_id for m, outcome in parsed if outcome and outcome.handed_over}
        unanswered = _since(parsed, lambda m: not any(c.id in hand_overs for c in m.tool_calls))
        self.latest = "\n".join(text for each in unanswered for text in _typed(each))
        """What the user has typed that no agent has answered."""
        self.passed_on = {
            each.outcome.tool
            for each in unanswered
            if each.outcome and (each.outcome.handed_over or _typed(each))
        }
        """The agents that have already passed that on, by their tools' names."""
        recent = _since(parsed, lambda m: not m.cut_short)
        self.unreported = [each for m, each in recent if each and m.name not in self.passed_on]
        """The results and notices that the user has not been told of."""
        self.draft = next((m.draft for m in reversed(messages) if m.draft), None)
        self.missing = self.draft.missing if self.draft else []
        self.waiting = self.draft.arguments if self.draft and self.missing else {}
        """The arguments that have been collected while others are asked for."""
        self.results = [each.value for _, each in reversed(parsed) if each and not each.failed]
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
        for message, outcome in reversed(self.parsed):
            if outcome and message.name == tool:
                calls = (call for each in reversed(self.messages) for call in each.tool_calls)
                call = next((call for call in calls if call.id == message.tool_call_id), None)
                return (call.arguments, outcome.value) if call and not outcome.failed else None
        return None

    def collected_for(self, tool: str) -> JsonObject:
        """The arguments so far of a call that is still waiting for others."""
        drafts = (m.draft for m in reversed(self.messages) if m.draft and m.draft.tool == tool)
        draft = next(drafts, None)
        return draft.arguments if draft and draft.missing else {}


def _typed(parsed: ParsedMessage) -> list[str]:
    """The user's words in it. A sub-agent that hands the chat back leaves their last ones open."""
    message, outcome = parsed
    if outcome:
        said = outcome.report.user_said[-1:] if outcome.report and outcome.handed_back else []
    else:
        said = [message.content] if message.role == "user" and message.name != NUDGE else []
    return [text[-_MAX_MESSAGE_LENGTH:] for text in said]


def _since(
    parsed: list[ParsedMessage], counts: Callable[[ChatMessage], bool]
) -> list[ParsedMessage]:
    """The messages after the assistant's latest that counts."""
    later = takewhile(
        lambda each: each.message.role != "assistant" or not counts(each.message), reversed(parsed)
    )
    return list(later)[::-1]
