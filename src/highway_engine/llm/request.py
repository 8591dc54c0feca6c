"""One question to one model, and its answer while it arrives."""

import uuid
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

import msgspec

from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.llm.errors import BadReply
from highway_engine.llm.messages import Channel, ChatMessage, Reply, ToolCall, ToolSchema, Usage
from highway_engine.llm.window import estimate_tokens

OnDelta: TypeAlias = Callable[[Channel, str], None]


class Request(msgspec.Struct, frozen=True):
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolSchema] = ()
    tool_choice: str = "auto"
    """`auto`, `none` or `required`. A named choice is `required` with that tool alone."""
    temperature: float | None = None
    max_tokens: int | None = None
    output_schema: JsonObject | None = None
    on_delta: OnDelta | None = None
    may_think: bool = True

    @property
    def callable_tools(self) -> Sequence[ToolSchema]:
        return () if self.tool_choice == "none" else self.tools


Ask: TypeAlias = Callable[[Request], Awaitable[Reply]]


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:16]}"


class PartialCall(msgspec.Struct):
    id: str | None
    name: str
    arguments: Json = ""
    """An object, or as much of its JSON text as has arrived."""


class PartialReply:
    """What a provider's stream has said so far."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._pieces: dict[Channel, list[str]] = {"text": [], "thinking": []}
        self.calls: list[PartialCall] = []
        self.signed_thinking: list[JsonObject] = []
        self.usage = Usage()
        self.truncated = False
        self.ended = False
        """Set by the provider's end marker. A clean close without one proves nothing."""

    def write(self, channel: Channel, text: str | None) -> None:
        if text:
            self._pieces[channel].append(text)
            if self._request.on_delta:
                self._request.on_delta(channel, text)

    @property
    def has_begun(self) -> bool:
        return any(self._pieces.values()) or bool(self.calls) or self.usage != Usage()

    @property
    def cost(self) -> Usage:
        """Providers give their count at the end, so that of an unfinished reply is an estimate."""
        if self.ended:
            return self.usage
        written = [*self._pieces["thinking"], *self._pieces["text"]]
        written += [str(call.arguments) for call in self.calls]
        return Usage(
            self.usage.input_tokens or estimate_tokens(self._request.messages, self._request.tools),
            estimate_tokens([ChatMessage("assistant", "".join(written))]) if written else 0,
        )

    def finish(self) -> Reply:
        if self.truncated and self.calls:
            raise BadReply("The model ran out of tokens while calling a tool. Raise max_tokens.")
        taken = {call.id for message in self._request.messages for call in message.tool_calls}
        calls = []
        for call in self.calls:
            call_id = call.id if call.id and call.id not in taken else new_call_id()
            taken.add(call_id)
            calls.append(ToolCall(call_id, call.name, parse_arguments(call.name, call.arguments)))
        return Reply(
            text="".join(self._pieces["text"]),
            thinking="".join(self._pieces["thinking"]),
            tool_calls=calls,
            usage=self.usage,
            truncated=self.truncated,
            signed_thinking=self.signed_thinking,
        )


def parse_arguments(tool: str, arguments: Json) -> JsonObject:
    """A broken call is never stored: providers refuse every later request that repeats it."""
    try:
        parsed = decode(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    except msgspec.DecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        raise BadReply(f"The model called {tool} with arguments that are not a JSON object.")
    return parsed
