"""A reply while its chunks arrive."""

import msgspec

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm.errors import BadReply, ModelRefused, OutOfTokens
from highway_engine.llm.messages import Channel, ProviderData, Reply, ToolCall, Usage
from highway_engine.llm.model import ModelRequest
from highway_engine.llm.providers.text import ThinkTags, WholeCharacters, split_unopened_thinking
from highway_engine.llm.tokens import estimate_usage
from highway_engine.llm.tool_calls import parse_arguments

# Any other stop reason means that the reply is complete.
_TRUNCATED = ("length", "model_length")
_REFUSED = ("content_filter",)
_BROKEN = ("error", "abort")

_MAX_TOKEN_COUNT = 100_000_000


class PartialCall(msgspec.Struct):
    id: str | None
    name: str
    arguments: Json = ""
    """An object, or as much of its JSON text as has arrived."""

    def finish(self) -> ToolCall:
        name, arguments = str(self.name or ""), self.arguments
        if isinstance(arguments, str):
            arguments = WholeCharacters().feed(arguments)
        return ToolCall(str(self.id or ""), name, parse_arguments(name, arguments))


class PartialReply:
    """What a provider's stream has said so far."""

    def __init__(self, model: str, request: ModelRequest) -> None:
        self._model, self._request = model, request
        self._deltas: dict[Channel, list[str]] = {"text": [], "thinking": []}
        self._characters = WholeCharacters()
        self._tags = ThinkTags()
        self.calls: list[PartialCall] = []
        self.to_send_back: JsonObject = {}
        """What the provider wants to see again with this reply, such as its thinking."""
        self.stop_reason = ""
        self.refusal = ""
        """The provider's reason for declining to answer."""
        self.ended = False
        """Set by the provider's end marker. Without one, even a clean close may have cut it."""
        self._counted = Usage()

    def write(self, channel: Channel, text: str) -> None:
        if text:
            self._deltas[channel].append(text)
            self._request.on_delta(channel, text)

    def write_raw(self, channel: Channel, text: Json) -> None:
        """Write text that may hold half a character, or thinking between tags."""
        if not text:
            return
        if not isinstance(text, str):
            raise TypeError(f"its {channel} is not a string")
        text = self._characters.feed(text)
        if channel == "thinking" or self._tags.are_over:
            self.write(channel, text)
        else:
            for piece in self._tags.feed(text):
                self.write(*piece)

    def end_raw(self, stop_reason: str) -> None:
        self.ended, self.stop_reason = True, stop_reason
        self.write(*self._tags.end())
        if not self._deltas["thinking"] and (both := split_unopened_thinking(self.written("text"))):
            self._request.on_discard()
            self._deltas["text"].clear()
            self.write("thinking", both[0])
            self.write("text", both[1])

    def count(self, *tokens: int | None) -> None:
        """Takes the fields of `Usage`, and clamps them: a tenant may have chosen the server."""
        self._counted = Usage(*(int(min(max(n or 0, 0), _MAX_TOKEN_COUNT)) for n in tokens))

    def written(self, channel: Channel) -> str:
        return "".join(self._deltas[channel])

    @property
    def has_begun(self) -> bool:
        return any(self._deltas.values()) or bool(self.calls) or self._counted != Usage()

    @property
    def usage(self) -> Usage:
        """Providers count at the end, and some never do. Without their count it is an estimate."""
        counted = self._counted
        if self.ended and counted != Usage():
            return counted
        arguments = (ascii(call.arguments) for call in self.calls)
        output = [self.written("thinking"), self.written("text"), *arguments]
        estimate = estimate_usage(self._request, output)
        return msgspec.structs.replace(
            counted,
            input_tokens=counted.input_tokens or estimate.input_tokens,
            output_tokens=estimate.output_tokens,
        )

    def finish(self) -> Reply:
        reason = self.stop_reason
        if reason in _REFUSED or self.refusal:
            why = self.refusal[:300].rstrip(".") or reason
            raise ModelRefused(f"The model's provider declined to answer ({why}).")
        if reason in _BROKEN:
            raise BadReply(f"The model's reply is not whole ({reason}).")
        if reason in _TRUNCATED and self.calls:
            raise OutOfTokens("The model ran out of tokens while calling a tool. Raise max_tokens.")
        return Reply(
            text=self.written("text"),
            thinking=self.written("thinking"),
            tool_calls=[call.finish() for call in self.calls],
            usage=self.usage,
            truncated=reason in _TRUNCATED,
            provider_data=ProviderData(self._model, self.to_send_back)
            if self.to_send_back
            else None,
        )
