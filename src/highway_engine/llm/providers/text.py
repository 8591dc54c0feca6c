"""Mends the text that self-hosted servers stream."""

import codecs
import re
from collections.abc import Iterator

from highway_engine.llm.messages import Channel

_OPEN, _CLOSE = "<think>", "</think>"
_CLOSE_ON_ITS_OWN_LINE = re.compile(r"^</think>\s*$", re.M)

_SURROGATE = re.compile("[\ud800-\udfff]")
_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")
_NOT_A_BYTE = re.compile("[\ud800-\udc7f\udd00-\udfff]")


class WholeCharacters:
    """Joins a character that is split across chunks: as a surrogate pair, or as its UTF-8 bytes."""

    def __init__(self) -> None:
        self._high = ""
        self._bytes: codecs.IncrementalDecoder | None = None

    def feed(self, text: str) -> str:
        if self._bytes is None:
            if text.isascii() or not _SURROGATE.search(text):
                return text
            self._bytes = codecs.getincrementaldecoder("utf-8")("replace")
        text, self._high = _PAIR.sub(_joined, self._high + text), ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._high = text[:-1], text[-1]
        text = _NOT_A_BYTE.sub("\ufffd", text)
        return self._bytes.decode(text.encode(errors="surrogateescape"))


def _joined(pair: re.Match[str]) -> str:
    return pair[0].encode("utf-16", "surrogatepass").decode("utf-16")


class ThinkTags:
    """Tells the answer from a `<think>…</think>` before it. A tag further on is only text."""

    def __init__(self) -> None:
        self._state = "start"
        self._held = ""
        """What may turn out to be the beginning of a tag."""

    @property
    def are_over(self) -> bool:
        return self._state == "answer"

    def feed(self, text: str) -> Iterator[tuple[Channel, str]]:
        text, self._held = self._held + text, ""
        if self._state == "start":
            if text.lstrip().startswith(_OPEN):
                self._state, text = "thinking", text.lstrip().removeprefix(_OPEN)
            elif _OPEN.startswith(text.lstrip()):
                self._held = text
                return
            else:
                self._state = "answer"
        if self._state == "thinking":
            thought, is_closed, text = text.partition(_CLOSE)
            if is_closed:
                self._state = "gap"
            elif (last := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[last:]):
                thought, self._held = thought[:last], thought[last:]
            yield "thinking", thought
        if self._state == "gap" and (text := text.lstrip()):
            self._state = "answer"
        yield "text", text

    def end(self) -> tuple[Channel, str]:
        held, self._held = self._held, ""
        return "thinking" if self._state == "thinking" else "text", held


def split_unopened_thinking(text: str) -> tuple[str, str] | None:
    """The thinking and the answer, for a chat template that writes the `<think>` itself."""
    if _CLOSE in text and _OPEN not in text and (close := _CLOSE_ON_ITS_OWN_LINE.search(text)):
        return text[: close.start()], text[close.end() :].lstrip()
    return None
