"""The form that guidance's side questions have.

On a CPU each new token of a prompt takes time, and a cached prefix takes none. So the
task and its worked examples come first and never vary, and the question is short and last.
"""

import json
from collections.abc import Sequence

import msgspec

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage, Model, ModelRequest
from highway_engine.llm.enforcement import with_output

_MAX_ANSWER_TOKENS = 1024


class FewShotPrompt(msgspec.Struct):
    task: str
    examples: Sequence[tuple[str, str]]

    def messages(self, question: str) -> list[ChatMessage]:
        messages = [ChatMessage("system", self.task)]
        for asked, answered in self.examples:
            messages += [ChatMessage("user", asked), ChatMessage("assistant", answered)]
        return [*messages, ChatMessage("user", question)]


async def ask_for_json(model: Model, messages: list[ChatMessage], schema: JsonObject) -> Json:
    """The model's answer, which a grammar holds to the schema."""
    request = ModelRequest(
        messages, temperature=0, max_tokens=_MAX_ANSWER_TOKENS, output_schema=schema
    )
    return with_output(await model.generate(request), schema).output


def as_json(value: Json) -> str:
    """JSON with the spaces that a model expects."""
    return json.dumps(value, ensure_ascii=False)
