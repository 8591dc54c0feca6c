"""What a conversation remembers between turns. A snapshot holds exactly this."""

from typing import Literal

import msgspec

from highway_engine.agents.plans import Plan
from highway_engine.core.errors import Failure
from highway_engine.core.values import JsonObject
from highway_engine.llm import ChatMessage, ToolCall, Usage


class Incoming(msgspec.Struct, frozen=True):
    """A message from the user."""

    text: str
    seq: int = 0
    """Its place in the chat's log; 0 for a message that came with the run's inputs."""
    wants_reply: bool = False


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the agent says as it hands the word back."""

    status: Literal["answered", "waiting", "stopped", "failed"]
    text: str = ""
    approval_keys: tuple[str, ...] = ()
    error: Failure | None = None


class Doubt(msgspec.Struct):
    """An unrepeatable call that was cut off, and may or may not have taken effect."""

    step_id: str
    call: ToolCall
    plan: Plan
    user_has_spoken: bool = False
    resolution: JsonObject | None = None
    """What an operator found, until the model is told."""


class State(msgspec.Struct):
    window: list[ChatMessage] = []
    summary: str = ""
    """Stands in for the messages that have left the window."""
    unread: list[Incoming] = []
    """Messages that no model has seen yet."""
    unanswered: list[Incoming] = []
    """Messages that a model has seen, and whose senders still wait."""
    heard_up_to: int | None = None
    """The place in the chat's log up to which messages are in these lists, or dealt with."""
    last_answer: Answer = Answer("answered")
    doubts: list[Doubt] = []
    usage: Usage = Usage()
    timezone: str | None = None
    results: list[JsonObject] = []
    """The results that some tool `reads`."""
    actions: list[JsonObject] = []
    """What a sub-agent has done to the world. Unlike the window, this is never trimmed."""
