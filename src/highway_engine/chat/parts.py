"""The parts of a message's content."""

from typing import TypeAlias

import msgspec

from highway_engine.core.values import JsonObject


class Text(msgspec.Struct):
    text: str


class Thinking(msgspec.Struct):
    """A model's reasoning. It is streamed, but `message_completed` does not repeat it."""

    text: str


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    """An image, a document or another file that goes with a message."""

    media_type: str
    """In lower case and without parameters, such as `image/png`."""
    name: str = ""
    file_id: str = ""
    size: int = 0
    """In bytes."""
    data: bytes | None = None
    """The content, for a file that is not stored. A stored one is read only as it is sent."""

    @property
    def is_text(self) -> bool:
        kind, _, subtype = self.media_type.partition("/")
        syntax = subtype.rpartition("+")[2]
        return kind == "text" or syntax in ("json", "xml", "yaml", "x-yaml", "x-ndjson", "toml")

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def label(self) -> str:
        """The file as a message to a person or a model names it."""
        return f"{self.name or 'unnamed'!r} ({self.media_type})"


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


Part: TypeAlias = Text | Thinking | ToolCall | ToolResult
