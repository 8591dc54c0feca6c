"""A reply while its chunks arrive."""

import msgspec

from highway_engine.core.values import Json
from highway_engine.llm.errors import BadReply, ModelRefused
from highway_engine.llm.messages import Channel, Reply, Signed, ToolCall, Usage
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.tokens import estimate_usage
from highway_engine.llm.tool_calls import parse_arguments

# The stop reasons of all providers. Any other reason means that the reply is complete.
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

_MAX_TOKEN_COUNT = 100_000_000


class PartialCall(msgspec.Struct):
    id: str | None
    name: str
    arguments: Json = ""
    """An object, or as much of its JSON text as has arrived."""

    def finish(self) -> ToolCall:
        name = str(self.name or "")
        return ToolCall(str(self.id or ""), name, parse_arguments(name, self.arguments))


class PartialReply:
    """What a provider's stream has said so far."""

    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._deltas: dict[Channel, list[str]] = {"text": [], "thinking": []}
        self.calls: list[PartialCall] = []
        self.signed: list[Signed] = []
        self.stop_reason = ""
        self.refusal = ""
        """The provider's reason for declining to answer."""
        self.ended = False
        """Set by the provider's end marker. Without one, even a clean close may have cut it."""
        self._counted = Usage()

    def write(self, channel: Channel, text: Json) -> None:
        if not text:
            return
        if not isinstance(text, str):
            raise TypeError(f"its {channel} is not a string")
        self._deltas[channel].append(text)
        self._request.on_delta(channel, text)

    def count(self, input_tokens: int | None, output_tokens: int | None) -> None:
        """Clamps the counts: budgets add them up, and a tenant may have chosen the server."""
        counts = input_tokens, output_tokens
        self._counted = Usage(*(int(min(max(n or 0, 0), _MAX_TOKEN_COUNT)) for n in counts))

    def written(self, channel: Channel) -> str:
        return "".join(self._deltas[channel])

    @property
    def has_begun(self) -> bool:
        return any(self._deltas.values()) or bool(self.calls) or self._counted != Usage()

    @property
    def usage(self) -> Usage:
        """Providers count at the end, and some never do. Without their count it is an estimate."""
        if self.ended and self._counted != Usage():
            return self._counted
        arguments = (str(call.arguments) for call in self.calls)
        output = [self.written("thinking"), self.written("text"), *arguments]
        estimate = estimate_usage(self._request, output)
        return Usage(self._counted.input_tokens or estimate.input_tokens, estimate.output_tokens)

    def finish(self) -> Reply:
        reason = self.stop_reason.partition(":")[0]  # Gemini adds its own word after a colon
        if reason in _REFUSED or self.refusal:
            why = self.refusal[:300].rstrip(".") or self.stop_reason
            raise ModelRefused(f"The model's provider declined to answer ({why}).")
        if reason in _BROKEN:
            raise BadReply(f"The model's reply is not whole ({self.stop_reason}).")
        if reason in _TRUNCATED and self.calls:
            raise BadReply("The model ran out of tokens while calling a tool. Raise max_tokens.")
        return Reply(
            text=self.written("text"),
            thinking=self.written("thinking"),
            tool_calls=[call.finish() for call in self.calls],
            usage=self.usage,
            truncated=reason in _TRUNCATED,
            signed=self.signed,
        )
