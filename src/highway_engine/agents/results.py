"""A tool's result on its way to the transcript and the model."""

from typing import Self

import msgspec

from highway_engine.agents.window import clip
from highway_engine.chat.events import MessageCompleted
from highway_engine.chat.parts import ToolResult
from highway_engine.chat.writer import MessageRef, publish
from highway_engine.core.errors import Failure, describe
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.tools import ToolInvocation, run_tool
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import UnreadableResult

LONGEST_RESULT = 100_000
"""The characters of one result that a model is shown. The transcript has all of them."""

_RAN = "The call ran and took effect, so do not repeat it. Only its result cannot be shown."


class ToolOutput(msgspec.Struct, omit_defaults=True):
    value: Json = None
    error: Failure | None = None
    excerpt: str | None = None
    """What the model is shown of a value that the step has written to the transcript itself."""

    @classmethod
    def failed(cls, error: Failure) -> Self:
        return cls({"error": error["message"], "code": error["code"]}, error)

    @property
    def for_model(self) -> str:
        return self.excerpt or clip(as_json(self.value), LONGEST_RESULT)

    def as_event(self, ref: MessageRef, call_id: str, name: str) -> MessageCompleted:
        result = ToolResult(call_id, name, as_json(self.value))
        return ref.completed("tool", [result], error=self.error)


async def use_tool(call: ToolInvocation, ref: MessageRef) -> ToolOutput:
    """A tool's step. A long result goes straight to the transcript, so the log holds it once."""
    try:
        value = await run_tool(call)
    except UnreadableResult as error:
        return await _publish(_placeholder(str(error)), call, ref)
    try:
        if len(as_json(value)) <= LONGEST_RESULT:
            return ToolOutput(value)
        # Escaping makes the event longer than the value, so check that it can be stored too.
        encode(ToolOutput(value).as_event(ref, call.id, call.tool.name))
    except Exception as error:  # a Pydantic model's serializer may raise anything
        value = _placeholder(f"{excerpt(describe(error)['message'])} It was: {_safe_repr(value)}")
    return await _publish(value, call, ref)


def _placeholder(reason: str) -> JsonObject:
    """Replaces a result that cannot be stored. Given an error, a model would repeat the call."""
    return {"status": "completed", "note": _RAN, "reason": reason}


def _safe_repr(value: object) -> str:
    try:
        return excerpt(ascii(value))
    except Exception:
        return f"a {type(value).__name__}"


async def _publish(value: Json, call: ToolInvocation, ref: MessageRef) -> ToolOutput:
    output = ToolOutput(value)
    await publish(ref.run_id, [output.as_event(ref, call.id, call.tool.name)])
    return ToolOutput(excerpt=output.for_model)


def as_json(value: Json) -> str:
    return encode(value).decode()
