"""Joins the text events of a hosted model that have arrived together, before its SDK sees them.

An SDK and Pydantic AI take some 200 µs for an event, however short its text. With an event for each
token, a worker that has fallen behind would never catch up.
"""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httpx2
import msgspec

from highway_engine.core.values import Json, JsonObject, decode

_END = b"\n\n"
_EVENT = re.compile(rb"((?:event: ?[^\r\n]*\n)?data: ?)(\{[^\r\n]*)")

# These differ from one token's event to the next. A joined event has the last one's.
_INCIDENTAL = ("created", "obfuscation", "sequence_number")

_CHAT_TEXTS = ("content", "reasoning_content", "reasoning")
_ANTHROPIC_TEXTS = {"text_delta": "text", "thinking_delta": "thinking"}
_RESPONSES_TYPES = (
    "response.output_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning_summary_text.delta",
)


class MergedEvents(httpx2.AsyncByteStream):
    """A stream of server-sent events. It keeps nothing back, and passes on all other events."""

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        is_mid_event = False
        async for data in self._stream:
            *events, unfinished = data.split(_END)
            continued = [events.pop(0)] if is_mid_event and events else []
            is_mid_event = bool(unfinished)
            yield _END.join([*continued, *_merged(events), unfinished]) if len(events) > 1 else data

    async def aclose(self) -> None:
        await self._stream.aclose()


@dataclass(slots=True)
class _TextEvent:
    """An event that adds text to a reply, and nothing else."""

    head: bytes
    data: JsonObject
    """Without its text and its incidental fields, so that two events can be compared."""
    holder: JsonObject
    field: str
    """The text belongs at `holder[field]`, within `data`."""
    text: str
    incidental: JsonObject

    def continues(self, other: "_TextEvent") -> bool:
        return self.field == other.field and self.head == other.head and self.data == other.data

    def encode(self) -> bytes:
        self.holder[self.field] = self.text
        return self.head + msgspec.json.encode(self.data | self.incidental)


def _merged(events: list[bytes]) -> list[bytes]:
    merged: list[_TextEvent | bytes] = []
    last = None
    for raw in events:
        event = _text_event(raw)
        if event and last and event.continues(last):
            event.text = last.text + event.text
            merged[-1] = event
        else:
            merged.append(raw)
        last = event
    return [each if isinstance(each, bytes) else each.encode() for each in merged]


def _text_event(raw: bytes) -> _TextEvent | None:
    if not (found := _EVENT.fullmatch(raw)):
        return None
    try:
        data = decode(found[2])
        holder, field = _place_of_text(data)
        text = holder.pop(field)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    incidental = {name: data.pop(name) for name in _INCIDENTAL if name in data}
    return (
        _TextEvent(found[1], data, holder, field, text, incidental) if type(text) is str else None
    )


def _place_of_text(data: Json) -> tuple[JsonObject, str]:
    """Raises an error for an event that has more than text, such as a call or a count of tokens."""
    kind = data.get("type")
    if kind == "content_block_delta":
        return data["delta"], _ANTHROPIC_TEXTS[data["delta"]["type"]]
    if kind in _RESPONSES_TYPES and not data.get("logprobs"):
        return data, "delta"
    (choice,) = data["choices"]
    (field,) = (name for name, value in choice["delta"].items() if value and name != "role")
    has_more = data.get("usage") or choice.get("finish_reason") or choice.get("logprobs")
    if has_more or field not in _CHAT_TEXTS:
        raise LookupError(field)
    return choice["delta"], field
