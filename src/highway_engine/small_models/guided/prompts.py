"""The form that all prompts of guidance have.

On a CPU each new token of a prompt takes time, and a cached prefix takes none. So the
task and its worked examples come first and never vary, and the question is short and last.
"""

import json
from collections.abc import Sequence
from typing import Self, TypeAlias

import msgspec

from highway_engine.core.values import JsonObject
from highway_engine.llm import ChatMessage, Model, ModelRequest
from highway_engine.llm.enforcement import with_output
from highway_engine.llm.schemas import object_of

Examples: TypeAlias = Sequence[tuple[str, str]]

_MAX_DECISION_TOKENS = 1024


class FewShotPrompt(msgspec.Struct):
    task: str
    examples: Examples

    def messages(self, question: str) -> list[ChatMessage]:
        messages = [ChatMessage("system", self.task)]
        for asked, answered in self.examples:
            messages += [ChatMessage("user", asked), ChatMessage("assistant", answered)]
        return [*messages, ChatMessage("user", question)]

    async def decide(self, model: Model, question: str, properties: JsonObject) -> JsonObject:
        """The model's answer, constrained to an object with these properties."""
        schema, messages = object_of(properties), self.messages(question)
        request = ModelRequest(
            messages, temperature=0, max_tokens=_MAX_DECISION_TOKENS, output_schema=schema
        )
        decision: JsonObject = with_output(await model.generate(request), schema).output
        return decision


class MultipleChoice(msgspec.Struct):
    """A multiple-choice question. The model answers `{key: option}`."""

    key: str
    task: str
    examples: Examples

    @property
    def prompt(self) -> FewShotPrompt:
        answered = [(asked, as_json({self.key: option})) for asked, option in self.examples]
        return FewShotPrompt(self.task, answered)

    def with_example(self, text: str, option: str) -> Self:
        return msgspec.structs.replace(self, examples=[*self.examples, (text, option)])

    async def ask(self, model: Model, text: str, options: Sequence[str]) -> str:
        if len(options) == 1:
            return options[0]
        decision = await self.prompt.decide(model, text, {self.key: {"enum": [*map(str, options)]}})
        return str(decision[self.key])


def as_json(answer: JsonObject) -> str:
    """JSON with the spaces that a model expects."""
    return json.dumps(answer, ensure_ascii=False)
