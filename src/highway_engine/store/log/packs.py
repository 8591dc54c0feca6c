"""A pack is one row that holds consecutive deltas, with nothing lost.

The row has the last delta's `seq` and time, and the fencing token that they all have.
"""

import zlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import accumulate, groupby, pairwise

import msgspec

from highway_engine.chat.events import MessageDelta
from highway_engine.core.events import LogEvent

_MICROSECOND = timedelta(microseconds=1)
_TEXT_FIELD = b'"text":'


class _Pieces(msgspec.Struct, array_like=True):
    """How to cut a pack's texts into the deltas that they came as. Each list has one item for
    each delta."""

    sources: list[int]
    """Which of the pack's `joined` it is part of."""
    lengths: list[int]
    """The bytes of its text, as JSON writes it."""
    gaps: list[int]
    """The microseconds until the next one."""


class _Payload(msgspec.Struct):
    joined: list[msgspec.Raw]
    """For each message and channel, the payload of a delta that has all of its text."""
    pieces: bytes
    """Compressed `_Pieces`."""


class _Text(msgspec.Struct, gc=False):
    text: msgspec.Raw


_read_text = msgspec.json.Decoder(_Text).decode


def pack(deltas: Sequence[LogEvent]) -> bytes:
    """The payload of the row that replaces these."""
    texts: dict[tuple[bytes, bytes], tuple[int, list[bytes]]] = {}
    sources, lengths = [], []
    for delta in deltas:
        before, text, after = _split(delta.data)
        source, parts = texts.setdefault((before, after), (len(texts), []))
        parts.append(text)
        sources.append(source)
        lengths.append(len(text))
    gaps = [(later.at - earlier.at) // _MICROSECOND for earlier, later in pairwise(deltas)]
    pieces = msgspec.msgpack.encode(_Pieces(sources, lengths, [*gaps, 0]))
    joined = [
        msgspec.Raw(b"".join([before, *parts, after]))
        for (before, after), (_, parts) in texts.items()
    ]
    return msgspec.json.encode(_Payload(joined, zlib.compress(pieces)))


def joined_deltas(payload: bytes) -> list[MessageDelta]:
    """A pack's text, as one delta for each message and channel."""
    joined = msgspec.json.decode(payload, type=_Payload).joined
    return [msgspec.json.decode(each, type=MessageDelta) for each in joined]


class Pack:
    def __init__(self, row: LogEvent) -> None:
        stored = msgspec.json.decode(row.data, type=_Payload)
        self._row = row
        self._joined = joined_deltas(row.data)
        self._texts = [_split(bytes(each)) for each in stored.joined]
        self._pieces = msgspec.msgpack.decode(zlib.decompress(stored.pieces), type=_Pieces)
        self._first_seq = row.seq + 1 - len(self._pieces.gaps)
        self._ages = list(accumulate(reversed(self._pieces.gaps)))[::-1]

    def deltas(self, after: int = 0) -> Iterator[LogEvent]:
        """The events as they were written, from the one that follows `after`."""
        first, starts = self._skip(after)
        for index in range(first, len(self._ages)):
            yield self._cut(index, self._pieces.lengths[index], starts)

    def thinking(self, after: int = 0) -> Iterator[LogEvent]:
        """Only the thinking. Neighbours are joined, into an event with the last one's place."""
        first, starts = self._skip(after)
        for source, neighbours in groupby(self._pieces.sources[first:]):
            end = first + len(list(neighbours))
            if self._joined[source].channel == "thinking":
                yield self._cut(end - 1, sum(self._pieces.lengths[first:end]), starts)
            first = end

    def _skip(self, after: int) -> tuple[int, list[int]]:
        """The index of the next delta, and how far each text has come by then."""
        first, starts = max(after + 1 - self._first_seq, 0), [0] * len(self._texts)
        for source, length in zip(self._pieces.sources[:first], self._pieces.lengths, strict=False):
            starts[source] += length
        return first, starts

    def _cut(self, index: int, length: int, starts: list[int]) -> LogEvent:
        """Take the next bytes of a text, as the event at this index."""
        source, row = self._pieces.sources[index], self._row
        (before, text, after), start = self._texts[source], starts[source]
        starts[source] += length
        return LogEvent(
            row.type,
            before + text[start : start + length] + after,
            row.at - self._ages[index] * _MICROSECOND,
            self._joined[source].message_id,
            self._first_seq + index,
            row.fencing_token,
        )


def _split(delta: bytes) -> tuple[bytes, bytes, bytes]:
    """A payload around its text. Cutting bytes keeps whichever other fields it has."""
    quoted = bytes(_read_text(delta).text)
    start = delta.index(quoted, delta.index(_TEXT_FIELD) + len(_TEXT_FIELD)) + 1
    end = start + len(quoted) - 2
    return delta[:start], delta[start:end], delta[end:]
