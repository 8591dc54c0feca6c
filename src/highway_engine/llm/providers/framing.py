"""Splits a model's stream into JSON objects: one per line, or one per server-sent event."""

import json
from codecs import BOM_UTF8

import msgspec

from highway_engine.core.values import JsonObject, decode


class StreamParser:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._event: list[bytes] = []
        self._after_cr = False

    def feed(self, data: bytes) -> list[JsonObject]:
        """The objects that these bytes complete."""
        if self._after_cr and data:
            data, self._after_cr = data.removeprefix(b"\n"), False
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if not end:
            self._unfinished.append(data)
            return []
        lines = b"".join([*self._unfinished, data[:end]]).splitlines()
        self._unfinished, self._after_cr = [data[end:]], data.endswith(b"\r")
        return self._objects(lines)

    def end(self) -> list[JsonObject]:
        """The last object, if no newline followed it. One that was cut short fails to decode."""
        return self._objects([b"".join(self._unfinished), b""])

    def _objects(self, lines: list[bytes]) -> list[JsonObject]:
        objects, event = [], self._event
        for line in lines:
            if line[:5] == b"data:":
                event.append(line[5:])
                continue
            if not line:
                line = b"\n".join(event).lstrip()
                event.clear()
            if line[:1] == b"{":
                objects.append(_decode(line))
            elif line[:3] == BOM_UTF8:
                objects += self._objects([line.lstrip(BOM_UTF8)])
        return objects


def _decode(text: bytes) -> JsonObject:
    try:
        chunk: JsonObject = decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # Half a character, which `text.WholeCharacters` joins with its other half.
        chunk = json.loads(text.decode(errors="surrogateescape"))
    return chunk
