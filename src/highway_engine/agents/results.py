"""A tool's result on its way to the transcript and the model."""

from collections.abc import Awaitable
from typing import Self

import msgspec
from msgspec.structs import replace

from highway_engine.agents.callback import Callback
from highway_engine.agents.window import clip
from highway_engine.chat.events import MessageCompleted
from highway_engine.chat.parts import Attachment, ToolResult
from highway_engine.chat.writer import MessageRef, publish
from highway_engine.core.errors import Failure, describe
from highway_engine.core.values import Json, JsonObject, encode
from highway_engine.tools import ToolInvocation, run_tool
from highway_engine.tools.files import collecting_files, with_files_stored
from highway_engine.tools.functions import with_tool_errors
from highway_engine.tools.progress import reporting_to
from highway_engine.tools.secrets import excerpt
from highway_engine.tools.spec import UnreadableResult

LONGEST_RESULT = 100_000
"""The characters of one result that a model is shown. The transcript has all of them."""

_RAN = "The call ran and took effect, so do not repeat it. Only its result cannot be shown."


class ToolOutput(msgspec.Struct, omit_defaults=True):
    """How a tool call ended."""

    value: Json = None
    """None if it is longer than a model is shown."""
    error: Failure | None = None
    excerpt: str | None = None
    """What the model is shown of a value that the step has written to the transcript itself."""
    raw: Json = None
    """A loop's own form of the result, which becomes the message's `raw`."""
    deferred: bool = False
    """The function has no result yet. Nothing is recorded, and the loop makes the call again."""
    attachments: list[Attachment] = []

    @classmethod
    def failed(cls, error: Failure) -> Self:
        return cls({"error": error["message"], "code": error["code"]}, error)

    @property
    def for_model(self) -> str:
        return self.excerpt or clip(as_json(self.value), LONGEST_RESULT)

    def as_event(self, ref: MessageRef, call_id: str, name: str) -> MessageCompleted:
        result = ToolResult(call_id, name, as_json(self.value))
        return ref.completed("tool", [result, *self.attachments], error=self.error)


async def use_tool(call: ToolInvocation, ref: MessageRef, function: Callback | None) -> ToolOutput:
    """A tool's step. A long result goes straight to the transcript, so the log holds it once."""
    try:
        with collecting_files() as files:
            async with reporting_to(ref, call.id, call.tool.name):
                value = await _run(call, function)
            output = value if isinstance(value, ToolOutput) else ToolOutput(value)
            value = output.value = await with_files_stored(output.value)
    except UnreadableResult as error:
        return await _publish(ToolOutput(_placeholder(str(error))), call, ref)
    output.attachments += files
    try:
        if len(as_json(value)) <= LONGEST_RESULT:
            return output
        # Escaping makes the event longer than the value, so check that it can be stored too.
        encode(ToolOutput(value).as_event(ref, call.id, call.tool.name))
    except Exception as error:  # a Pydantic model's serializer may raise anything
        value = _placeholder(f"{excerpt(describe(error)['message'])} It was: {_safe_repr(value)}")
    return await _publish(replace(output, value=value), call, ref)


def _run(call: ToolInvocation, function: Callback | None) -> Awaitable[Json]:
    if function is None:
        return run_tool(call)
    return with_tool_errors(function(call.arguments), repeatable=call.tool.is_repeatable)


def _placeholder(reason: str) -> JsonObject:
    """Replaces a result that cannot be stored. Given an error, a model would repeat the call."""
    return {"status": "completed", "note": _RAN, "reason": reason}


def _safe_repr(value: object) -> str:
    try:
        return excerpt(ascii(value))
    except Exception:
        return f"a {type(value).__name__}"


async def _publish(output: ToolOutput, call: ToolInvocation, ref: MessageRef) -> ToolOutput:
    await publish(ref.run_id, [output.as_event(ref, call.id, call.tool.name)])
    return replace(output, value=None, excerpt=output.for_model)


def as_json(value: Json) -> str:
    return encode(value).decode()
