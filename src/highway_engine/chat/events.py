"""The conversation's events. Type names, field names and their order are stored data.

Docstrings here are shown to users, in the OpenAPI document and in the manual.
"""

from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from highway_engine.chat.parts import Attachment, ToolCall
from highway_engine.core.errors import Failure
from highway_engine.core.events import Payload
from highway_engine.core.usage import Usage as Usage
from highway_engine.core.values import JsonObject

Role: TypeAlias = Literal["system", "user", "assistant", "tool"]
Channel: TypeAlias = Literal["text", "thinking"]
TurnStatus: TypeAlias = Literal["answered", "waiting", "stopped", "failed", "with_staff"]


class AgentEvent(Payload, kw_only=True):
    agent: str | None = None
    """The name of the sub-agent that the event belongs to."""
    background: bool = False
    """True if the agent works for the workflow's code, as with `agent.ask`, and not with a user."""


class MessageEvent(AgentEvent):
    message_id: str

    @property
    def subject(self) -> str:
        return self.message_id


# With no fields, it would otherwise match any object that a workflow of 0.1.0 emitted by its name.
class ChatStarted(Payload, forbid_unknown_fields=True):
    """An agent begins to take the user's messages."""

    type = "chat_started"
    was_unreserved = True
    agents: list[str] = msgspec.field(default_factory=list)
    """The agents whose chats this one goes on from, and then its own. A task is named by its id."""


class MessageDelta(MessageEvent):
    """The next few tokens of a reply."""

    type = "message_delta"
    channel: Channel
    text: str


class MessageDiscarded(MessageEvent):
    """Drop the message's deltas so far, because the model call is being retried."""

    type = "message_discarded"


class ModelRetrying(MessageEvent):
    """The model is unavailable, and is asked again at `retry_at`. `stop` ends the wait."""

    type = "model_retrying"
    was_unreserved = True
    attempt: int
    """The number of the attempt that failed."""
    retry_at: datetime
    error: Failure


class MessageCompleted(MessageEvent):
    """One whole message of the transcript. It replaces the message's deltas."""

    type = "message_completed"
    role: Role
    """`system` is for the engine's notices of an unknown outcome and of its resolution."""
    content: str
    """For a tool's message, the result as JSON text."""
    source_seq: int = 0
    """For a user's message, the `seq` of the update or signal that brought it."""
    tool_calls: list[ToolCall] = msgspec.field(default_factory=list)
    usage: Usage | None = None
    truncated: bool = False
    """True if `max_tokens` cut the reply short."""
    stopped: bool = False
    """True if `stop` cut the reply short."""
    tool_call_id: str | None = None
    """For a tool's message, the call that it answers. For a notice, one that has ended late."""
    name: str | None = None
    """For a tool's message, the tool."""
    error: Failure | None = None
    """Set if the turn or the tool call failed."""
    attachments: list[Attachment] = msgspec.field(default_factory=list)
    """The files of a user's message or a tool's result."""
    staff: str | None = None
    """For an assistant's message that a person wrote, their name."""
    replaces: str | None = None
    """For a user's edited message, the `message_id` of its first version."""
    imported: bool = False
    """True if it is one of the chat's `initial_messages`."""


class ChatRewound(Payload):
    """An edit or `regenerate` drops all that follows a user's message from the transcript."""

    type = "chat_rewound"
    was_unreserved = True
    message_id: str
    edited: bool = False
    """True if that message is dropped too. Its new version follows."""
    kept: list[str] = msgspec.field(default_factory=list)
    """Later messages that stay, because they belong to the turn before it."""
    note: str = ""
    """What the model is told of the calls that had already run."""


class ViewSaved(Payload):
    """What the model's view rests on, apart from the transcript. An edit goes back to it."""

    type = "view_saved"
    was_unreserved = True
    summary: str = ""
    first_message_id: str | None = None
    """Where the window begins, unless that is the start of the chat."""
    handed_to: list[str] = msgspec.field(default_factory=list)
    """The hand-offs that lead to the agent in charge."""
    loop_state: JsonObject = msgspec.field(default_factory=dict)
    hooks: list[str] = msgspec.field(default_factory=list)
    """The kinds of hook that the agent in charge has."""


class ChatTakenOver(Payload, forbid_unknown_fields=True):
    """A member of staff has the chat. The agent says nothing until `chat_given_back`."""

    type = "chat_taken_over"
    was_unreserved = True
    staff: str


class ChatGivenBack(Payload, forbid_unknown_fields=True):
    """The agent has the chat again."""

    type = "chat_given_back"
    was_unreserved = True
    answers: bool = False
    """True if it now answers the user's last message."""


class ToolProgress(AgentEvent):
    """A running tool says how far it has come."""

    type = "tool_progress"
    was_unreserved = True
    tool_call_id: str
    name: str
    message: str
    done: float | None = None
    total: float | None = None


class ClientToolRequested(Payload):
    """A call of a tool that runs in the client waits for `client_tool_results`."""

    type = "client_tool_requested"
    was_unreserved = True
    tool_call_id: str
    name: str
    arguments: JsonObject
    expires_at: datetime

    @property
    def subject(self) -> str:
        return self.tool_call_id


class MessageRefused(Payload):
    """The message at `source_seq` had no text, or could not be taken."""

    type = "message_refused"
    was_unreserved = True
    source_seq: int
    error: Failure


class TimezoneIgnored(Payload):
    """The server does not know the time zone that was `asked` for, so `timezone` stays."""

    type = "timezone_ignored"
    was_unreserved = True
    asked: str
    timezone: str
    message: str


class WindowTrimmed(AgentEvent):
    """The model is sent fewer or shorter messages. The transcript stays whole."""

    type = "window_trimmed"
    was_unreserved = True
    dropped_messages: int
    clipped_messages: int


class TurnEnded(Payload):
    """It is the user's turn, unless `is_last` says that the chat ends instead."""

    type = "turn_ended"
    was_unreserved = True
    status: TurnStatus
    """`waiting` means that an approval or a call of a client's tool is open, and `with_staff`
    that a person will answer."""
    is_last: bool
    agent: str | None = None
    """The sub-agent that has the conversation, and gets the next message. `stop` ends it."""
    can_retry: bool = False
    """True if the turn failed, and `retry_turn` would try it again."""


class ChatEnded(Payload, forbid_unknown_fields=True):
    """The agent has finished, and has written its summary if it could. The run may go on."""

    type = "chat_ended"
    was_unreserved = True
