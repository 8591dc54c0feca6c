"""The shape of every guided prompt.

On a CPU each new token of a prompt costs, and a prefix that the model has seen is free. So the
task and its worked examples come first and never vary, and the question is short and last.
"""

from collections.abc import Sequence
from typing import TypeAlias

from highway_engine.core.values import JsonObject
from highway_engine.llm.enforcement import with_output
from highway_engine.llm.messages import ChatMessage
from highway_engine.llm.request import Ask, Request
from highway_engine.llm.schemas import object_of

Examples: TypeAlias = Sequence[tuple[str, str]]

_LONGEST_DECISION = 1024


def prompt(task: str, examples: Examples, question: str) -> list[ChatMessage]:
    messages = [ChatMessage("system", task)]
    for asked, answered in examples:
        messages += [ChatMessage("user", asked), ChatMessage("assistant", answered)]
    return [*messages, ChatMessage("user", question)]


async def decide(ask: Ask, messages: list[ChatMessage], properties: JsonObject) -> JsonObject:
    """The model's answer, which a grammar holds to an object with these properties."""
    schema = object_of(properties)
    request = Request(messages, temperature=0, max_tokens=_LONGEST_DECISION, output_schema=schema)
    decision: JsonObject = with_output(await ask(request), schema).output
    return decision
