"""Settles on the calls for a message: the model's first proposal, unless that is unlikely."""

from collections.abc import Sequence
from typing import NamedTuple

from highway_engine.core.json_schema import violations
from highway_engine.core.values import JsonObject
from highway_engine.llm import ChatMessage, Draft, Model, ToolSchema
from highway_engine.small_models.dates import ISO_DATE
from highway_engine.small_models.guided.grounding import Grounding
from highway_engine.small_models.guided.proposal import (
    CHAT,
    DECLINE,
    is_leaving,
    parameters_of,
    propose,
    required_of,
    without_null,
)
from highway_engine.small_models.guided.results import rows_in
from highway_engine.small_models.guided.state import DialogueState
from highway_engine.small_models.words import is_identifier, words_of

_AGAIN = frozenset({"again", "another", "refresh", "yet", "still", "news", "status", "where"})


class Candidate(NamedTuple):
    tool: ToolSchema
    draft: Draft
    problems: list[str]
    """What is wrong with the arguments that the draft leaves out."""

    @property
    def is_call(self) -> bool:
        return self.tool is not CHAT and self.tool is not DECLINE


async def choose(
    model: Model,
    prompt: list[ChatMessage],
    tools: Sequence[ToolSchema],
    state: DialogueState,
    grounding: Grounding,
) -> list[Candidate]:
    async def among(allowed: list[ToolSchema]) -> list[Candidate]:
        calls = await propose(model, prompt, allowed)
        return [_checked(tool, await grounding.arguments(tool, given)) for tool, given in calls]

    allowed = [tool for tool in tools if tool.name not in state.passed_on]
    first, *_ = proposed = await among(allowed)
    way_back = next((tool for tool in allowed if tool.hands_back), None)
    if first.tool is CHAT and way_back and await is_leaving(model, tools, state.latest):
        return [_checked(way_back, {})]
    if not await _is_unlikely(first, tools, state, grounding):
        return proposed

    second, *_ = others = await among([tool for tool in allowed if tool is not first.tool])
    is_sound = not (second.draft.missing or await _is_unlikely(second, tools, state, grounding))
    if second.is_call and is_sound:
        return others
    if first.draft.missing and "?" not in state.latest:
        return proposed
    return [_checked(CHAT, {})] if second.is_call else others


def _checked(tool: ToolSchema, given: JsonObject) -> Candidate:
    draft, problems = Draft(tool.name, {}, []), []
    dialect = {key: value for key, value in tool.parameters.items() if key == "$schema"}
    required = required_of(tool)
    for name, schema in parameters_of(tool).items():
        if name in required and without_null(schema) != schema:
            given = {name: None} | given
        errors = violations(dialect | schema, given[name]) if name in given else []
        problems += [error["message"] for error in errors]
        if name in given and not errors:
            draft.arguments[name] = given[name]
        elif errors or name in required:
            draft.missing.append(name)
    return Candidate(tool, draft, problems)


async def _is_unlikely(
    candidate: Candidate, tools: Sequence[ToolSchema], state: DialogueState, grounding: Grounding
) -> bool:
    """The ways in which a small model goes wrong after a result. It then gets a second choice."""
    tool, draft, _ = candidate
    if draft.missing:  # it made an id up, with a list to choose from before it
        has_list = state.results and rows_in(state.results[0])
        return bool(has_list) and any(map(is_identifier, draft.missing))
    others = {name for each in tools for name in parameters_of(each)} - draft.arguments.keys()
    ids = [value for name, value in draft.arguments.items() if is_identifier(name)]
    ids = [value for value in ids if isinstance(value, str)]  # any cell might hold the same number
    if any(row.get(name) in ids for row in state.rows for name in others):
        return True  # it gives one tool the id that is for another
    if not (last := state.last_success_of(tool.name)):
        return False
    arguments, result = last
    changed = [value for name, value in draft.arguments.items() if arguments.get(name) != value]
    if not changed:  # it repeats itself
        said = words_of(await grounding.english())
        # A later call may have changed what the user now asks about, such as a balance.
        is_stale = result is not state.results[0] and not rows_in(result)
        is_asked_about = "?" in state.latest and set(words_of(tool.name)[-1:]) <= set(said)
        return _AGAIN.isdisjoint(said) and not (is_stale and is_asked_about)
    # It searches for a row that it has already found.
    is_name = isinstance(changed[0], str) and not ISO_DATE.match(changed[0])
    return is_name and sum(changed[0] in row.values() for row in rows_in(result)) == 1
