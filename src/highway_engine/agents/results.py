"""A tool's result on its way to the transcript and the model."""

from typing import Self

import msgspec

from highway_engine.agents.transcript import Line, Slot, publish
from highway_engine.agents.window import clip
from highway_engine.core.errors import Failure, describe
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.tools import ToolCall, run_tool
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import UnreadableResult

LONGEST_RESULT = 100_000
"""The characters of one result that a model is shown. The transcript has all of them."""

_RAN = "The call ran and took effect, so do not repeat it. Only its result cannot be shown."


class Result(msgspec.Struct, omit_defaults=True):
    value: Json = None
    error: Failure | None = None
    excerpt: str | None = None
    """Stands in for a long or unreadable value, which is in the transcript already."""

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
    try:
        value = await run_tool(call)
    except UnreadableResult as error:
        return await _publish(_ran(str(error)), call, slot)
    try:
        if len(as_json(value)) <= LONGEST_RESULT:
            return Result(value)
        encode(Result(value).line(slot, call.id, call.tool.name))  # escaping makes it longer
    except Exception as error:  # a model's own serializer may raise anything
        value = _ran(f"{excerpt(describe(error)['message'])} It was: {_sketch(value)}")
    return await _publish(value, call, slot)


def _ran(reason: str) -> JsonObject:
    """Told of an error instead, a model would make the call again."""
    return {"status": "completed", "note": _RAN, "reason": reason}


def _sketch(value: object) -> str:
    try:
        return excerpt(ascii(value))
    except Exception:
        return f"a {type(value).__name__}"


async def _publish(value: Json, call: ToolCall, slot: Slot) -> Result:
    result = Result(value)
    await publish(slot.run_id, [result.line(slot, call.id, call.tool.name)])
    return Result(excerpt=result.for_model)


def as_json(value: Json) -> str:
    return encode(value).decode()
