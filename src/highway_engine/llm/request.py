"""One question to one model, and its answer while it arrives."""

import re
import uuid
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import msgspec

from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm.errors import BadReply, ModelRefused
from highway_engine.llm.messages import (
    Channel,
    ChatMessage,
    Reply,
    Signed,
    ToolCall,
    Usage,
)
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.window import estimate_tokens

# Why a reply ended, in any provider's words. Every other reason means that it is whole.
_TRUNCATED = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_REFUSED = ("refusal", "content_filter")
_BROKEN = (
    "error",
    "abort",
    "insufficient_system_resource",
    "function_call_filter",
    "pause_turn",
    "schema_enforcement_failed",
)

# What every provider takes. A stored call is sent again and again, perhaps to a fallback.
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")

_MOST_TOKENS = 100_000_000


Ask: TypeAlias = Callable[[ModelRequest], Awaitable[Reply]]


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:16]}"


class PartialCall(msgspec.Struct):
    id: str | None
    name: str
    arguments: Json = ""
    """An object, or as much of its JSON text as has arrived."""


class PartialReply:
    """What a provider's stream has said so far."""

    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._pieces: dict[Channel, list[str]] = {"text": [], "thinking": []}
        self.calls: list[PartialCall] = []
        self.signed: list[Signed] = []
        self.stop_reason = ""
        self.explanation = ""
        """The provider's words for a refusal."""
        self.ended = False
        """Set by the provider's end marker. A clean close without one proves nothing."""
        self._usage = Usage()

    def write(self, channel: Channel, text: Json) -> None:
        if not text:
            return
        if not isinstance(text, str):
            raise TypeError(f"its {channel} is not a string")
        self._pieces[channel].append(text)
        self._request.on_delta(channel, text)

    def count(self, sent: int | None, written: int | None) -> None:
        """Budgets add these up, and a tenant may have chosen the server that states them."""
        self._usage = Usage(*(int(min(max(n or 0, 0), _MOST_TOKENS)) for n in (sent, written)))

    def said(self, channel: Channel) -> str:
        return "".join(self._pieces[channel])

    @property
    def has_begun(self) -> bool:
        return any(self._pieces.values()) or bool(self.calls) or self._usage != Usage()

    @property
    def cost(self) -> Usage:
        """Providers count at the end, and some never do. Without their count it is an estimate."""
        if self.ended and self._usage != Usage():
            return self._usage
        written = [self.said("thinking"), self.said("text")]
        text = "".join(written + [str(call.arguments) for call in self.calls])
        request = self._request
        return Usage(
            self._usage.input_tokens or estimate_tokens(request.messages, request.tools),
            estimate_tokens([ChatMessage("assistant", text)]) if text else 0,
        )

    def finish(self) -> Reply:
        reason = self.stop_reason.partition(":")[0]  # Gemini adds its own word after a colon
        if reason in _REFUSED or self.explanation:
            why = self.explanation[:300].rstrip(".") or self.stop_reason
            raise ModelRefused(f"The model's provider declined to answer ({why}).")
        if reason in _BROKEN:
            raise BadReply(f"The model's reply is not whole ({self.stop_reason}).")
        if reason in _TRUNCATED and self.calls:
            raise BadReply("The model ran out of tokens while calling a tool. Raise max_tokens.")
        return Reply(
            text=self.said("text"),
            thinking=self.said("thinking"),
            tool_calls=self._whole_calls(),
            usage=self.cost,
            truncated=reason in _TRUNCATED,
            signed=self.signed,
        )

    def _whole_calls(self) -> list[ToolCall]:
        if not self.calls:
            return []
        taken = {call.id for message in self._request.messages for call in message.tool_calls}
        offered = {tool.name for tool in self._request.tools}
        calls = []
        for call in self.calls:
            if not call.name:
                raise BadReply("The model called a tool without naming it.")
            call_id = str(call.id or "")
            if call_id in taken or not _PORTABLE_ID.fullmatch(call_id):
                call_id = new_call_id()
            taken.add(call_id)
            name = call.name if call.name in offered else _NOT_IN_A_NAME.sub("_", call.name)[:64]
            calls.append(ToolCall(call_id, name, parse_arguments(name, call.arguments)))
        return calls


def parse_arguments(tool: str, arguments: Json) -> JsonObject:
    """A broken call is never stored: providers refuse every later request that repeats it."""
    try:
        parsed = decode(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    except msgspec.DecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        raise BadReply(f"The model called {tool} with arguments that are not a JSON object.")
    return parsed
