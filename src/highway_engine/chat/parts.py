"""The parts of a message's content."""

from typing import TypeAlias

import msgspec

from highway_engine.core.files import Attachment as Attachment
from highway_engine.core.values import JsonObject


class Text(msgspec.Struct):
    text: str


class Thinking(msgspec.Struct):
    """A model's reasoning. It is streamed, but `message_completed` does not repeat it."""

    text: str


class ToolCall(msgspec.Struct):
    """A model's request to run a tool."""

    id: str
    name: str
    arguments: JsonObject


class ToolResult(msgspec.Struct):
    tool_call_id: str
    name: str
    content: str
    """The result as JSON text."""


Part: TypeAlias = Text | Thinking | Attachment | ToolCall | ToolResult
