"""Messages and replies, in the form in which they are stored for every provider."""

from typing import Literal, TypeAlias

import msgspec

from highway_engine.chat.events import Channel as Channel
from highway_engine.chat.events import Role
from highway_engine.chat.parts import Attachment as Attachment
from highway_engine.chat.parts import ToolCall as ToolCall
from highway_engine.core.usage import Usage as Usage
from highway_engine.core.values import Json, JsonObject

CutShort: TypeAlias = Literal["stopped", "failed"]


class ToolSchema(msgspec.Struct):
    """What a model is told about a tool."""

    name: str
    description: str = ""
    parameters: JsonObject = msgspec.field(
        default_factory=lambda: {"type": "object", "properties": {}}
    )
    hands_back: bool = False
    """It returns the conversation to another agent. Only guidance reads this."""
    shown: bool = False
    """The client shows its result, so a reply need not repeat it. Only guidance reads this."""


class Draft(msgspec.Struct):
    """A tool call that guidance is putting together: the arguments so far, and those missing."""

    tool: str
    arguments: JsonObject
    missing: list[str]


class ProviderData(msgspec.Struct):
    """What a model wants to see again with a reply of its own, such as its thinking."""

    model: str
    data: JsonObject


class ChatMessage(msgspec.Struct, omit_defaults=True):
    role: Role
    content: str = ""
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None
    name: str | None = None
    """The tool whose result this is."""
    is_error: bool = False
    draft: Draft | None = None
    provider_data: ProviderData | None = None
    cut_short: CutShort | None = None
    """Set on the last message of a turn that ended before its answer did."""
    attachments: list[Attachment] = []
    """Of a user's message or a tool's result. A `Model` gets text files within `content`."""
    raw: Json = None
    """The message in the form that an agent's own loop gave it. No provider is sent this."""
    id: str = ""
    """For a user's message in an agent's window, its `message_id` in the transcript."""
    unchecked: bool = False
    """It has yet to pass the agent's hooks."""

    def data_from(self, model: str) -> JsonObject:
        """Its `provider_data`, if this model wrote it. Any other might reject that."""
        own = self.provider_data
        return own.data if own and own.model == model else {}


class Reply(msgspec.Struct, omit_defaults=True):
    """A model's complete answer to one request."""

    text: str = ""
    thinking: str = ""
    tool_calls: list[ToolCall] = []
    usage: Usage = Usage()
    model: str = ""
    """The model that answered, as `provider/name`. It may be a fallback."""
    truncated: bool = False
    """The text ran into `max_tokens` or the end of the context."""
    output: Json = None
    """The checked value, if an output schema was given."""
    draft: Draft | None = None
    """Set by guided calls only, whose arguments are already known to come from the user."""
    provider_data: ProviderData | None = None
    raw: Json = None
    """The reply in an agent's own loop's form, as JSON. It is kept with the message."""

    @property
    def message(self) -> ChatMessage:
        """The reply as a message, to append to `messages` for the next call."""
        return ChatMessage(
            "assistant",
            self.text,
            self.tool_calls,
            draft=self.draft,
            provider_data=self.provider_data,
            raw=self.raw,
        )
