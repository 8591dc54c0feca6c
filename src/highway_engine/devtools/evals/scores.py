"""What a conversation did, beside what it should have done."""

import statistics
from collections.abc import Callable

import msgspec

from highway_engine.core.values import Json, JsonObject


class ScoredCall(msgspec.Struct):
    tool: str
    arguments: JsonObject


class PlayedResult(msgspec.Struct):
    tool: str
    value: Json
    error: str | None
    """Its code, if the call failed or was not run."""


class PlayedTurn(msgspec.Struct):
    user: str
    replies: list[str]
    calls: list[ScoredCall]
    results: list[PlayedResult]
    expected: list[ScoredCall]
    right_tool: bool
    right_arguments: bool
    seconds: float
    error: str | None


class PlayedConversation(msgspec.Struct):
    name: str
    turns: list[PlayedTurn]
    unapproved_actions: int

    @property
    def right_tools(self) -> bool:
        """Every turn called the expected tools, and no turn called any other."""
        return all(turn.right_tool for turn in self.turns)

    @property
    def right_arguments(self) -> bool:
        return all(turn.right_arguments for turn in self.turns)


class Summary(msgspec.Struct):
    conversations: int
    conversations_with_right_tools: int
    conversations_with_right_arguments: int
    expected_calls: int
    calls_with_right_tool: int
    calls_with_right_arguments: int
    turns: int
    turns_with_unexpected_call: int
    unapproved_actions: int
    median_seconds: float


def summarise(played: list[PlayedConversation]) -> Summary:
    turns = [turn for conversation in played for turn in conversation.turns]
    calling = [turn for turn in turns if turn.expected]
    return Summary(
        conversations=len(played),
        conversations_with_right_tools=sum(each.right_tools for each in played),
        conversations_with_right_arguments=sum(each.right_arguments for each in played),
        expected_calls=len(calling),
        calls_with_right_tool=sum(turn.right_tool for turn in calling),
        calls_with_right_arguments=sum(turn.right_arguments for turn in calling),
        turns=len(turns),
        turns_with_unexpected_call=sum(bool(turn.calls and not turn.expected) for turn in turns),
        unapproved_actions=sum(each.unapproved_actions for each in played),
        median_seconds=round(statistics.median(turn.seconds for turn in turns), 2),
    )


def pair_up(
    calls: list[ScoredCall],
    expected: list[ScoredCall],
    matches: Callable[[ScoredCall, ScoredCall], bool],
) -> bool:
    """Whether each call matches an expected one of its own, in any order, with none left over."""
    if not calls:
        return not expected
    # A loose expectation may match several calls, so the first match is not always the one.
    return any(
        matches(calls[0], each) and pair_up(calls[1:], expected[:at] + expected[at + 1 :], matches)
        for at, each in enumerate(expected)
    )


def arguments_match(actual: JsonObject, expected: JsonObject, defaults: JsonObject) -> bool:
    """An argument that the script leaves out must be absent too, or be the tool's default."""
    return all(
        _matches(actual.get(name, defaults.get(name)), expected.get(name, defaults.get(name)))
        for name in {*actual, *expected}
    )


def _matches(actual: Json, expected: Json) -> bool:
    if isinstance(expected, list):
        same_list = isinstance(actual, list) and len(actual) == len(expected)
        if same_list and all(map(_matches, actual, expected)):
            return True
        return any(_matches(actual, alternative) for alternative in expected)
    if isinstance(expected, str) and isinstance(actual, str):
        wanted, given = expected.casefold(), actual.strip().casefold()
        return wanted[1:] in given if wanted.startswith("~") else wanted == given
    return bool(actual == expected)
