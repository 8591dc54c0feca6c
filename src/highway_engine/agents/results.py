"""A tool's result on its way to the transcript and the model."""

from typing import Self

import msgspec

from highway_engine.agents.transcript import Line, Slot, publish
from highway_engine.agents.window import clip
from highway_engine.core.errors import Failure
from highway_engine.core.values import Json, encode
from highway_engine.tools import ToolCall, run_tool

LONGEST_RESULT = 100_000
"""The characters of one result that a model is shown. The transcript has all of them."""


class Result(msgspec.Struct, omit_defaults=True):
    value: Json = None
    error: Failure | None = None
    excerpt: str | None = None
    """Stands in for a long value, which is in the transcript already."""

    @classmethod
    def failed(cls, error: Failure) -> Self:
        return cls({"error": error["message"], "code": error["code"]}, error)

    @property
    def for_model(self) -> str:
        return self.excerpt or clip(as_json(self.value), LONGEST_RESULT)

    def line(self, slot: Slot, call_id: str, name: str) -> Line:
        content = as_json(self.value)
        return slot.completed("tool", content, tool_call_id=call_id, name=name, error=self.error)


async def use_tool(call: ToolCall, slot: Slot) -> Result:
    """A tool's step. A long result goes straight to the transcript, so the log holds it once."""
    result = Result(await run_tool(call))
    if len(as_json(result.value)) <= LONGEST_RESULT:
        return result
    await publish(slot.run_id, [result.line(slot, call.id, call.tool.name)])
    return Result(excerpt=result.for_model)


def as_json(value: Json) -> str:
    return encode(value).decode()
