"""Streams a model's reply without the sentences that the facts do not bear out."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from typing import Literal, TypeAlias

from msgspec.structs import replace

from highway_engine.llm import Channel, Model, ModelRequest
from highway_engine.small_models.dates import ISO_DATE
from highway_engine.small_models.words import words_of

Use: TypeAlias = Literal["report", "chat", "translation"]

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_NUMBER = re.compile(r"\d{1,30}")
_HOUR = re.compile(r"\b(\d\d):\d\d")
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")
_DEED = re.compile(r"\b(?:be|been|being|is|are|was|were|have|ve) (?:now |\w+ly )?(\w+ed|sent)\b")
_CURRENCIES = [
    re.compile(names, re.I)
    for names in (r"\$|usd\b|d[oó]ll?ar", r"€|(?<![a-z])eur(?:os?)?\b", r"£|gbp\b")
]
_CALL = re.compile(r"[\[{<]")
_PROMISE = re.compile(
    r"\b(?:I|we|you)(?:\Wll| will| shall|\Wm going to| am going to)\b"
    r"|\bwill be\b|\blet me (?!know)",
    re.I,
)
_CLAIM = re.compile(
    r"\b(?:I|we)(?:\Wve| have| just| already)* (?:\w+ed|sent|made|found|put)\b"
    r"|\b(?:has|have) been\b|\b(?:is|are) now\b|^\w+ing (?:your|a|the|it|\w+ for)\b",
    re.I,
)


class Facts:
    """What a sentence may state: only the numbers, names and deeds, such as "booked", in `text`.

    Unless it reports on a tool's result, it may neither promise a thing nor say that it was done.
    A translation spells names its own way, so only its numbers and currencies are checked.
    """

    def __init__(self, text: str, use: Use) -> None:
        self._numbers = {int(number) for number in _NUMBER.findall(text)}
        self._numbers |= {int(hour) % 12 or 12 for hour in _HOUR.findall(text)}  # 21:00 is 9 PM
        self._words = {*words_of(" ".join([text, *_spelt_dates(text)])), "am", "pm", "id", "i"}
        self._other_currencies = [names for names in _CURRENCIES if not names.search(text)]
        self._use = use

    def bear_out(self, sentence: str) -> bool:
        if not self._numbers.issuperset(map(int, _NUMBER.findall(sentence))):
            return False
        if any(names.search(sentence) for names in self._other_currencies):
            return False
        if self._use == "translation":
            return True
        names = words_of(" ".join(_NAME.findall(sentence)))
        deeds = [] if sentence.endswith("?") else words_of(" ".join(_DEED.findall(sentence)))
        claims = self._use == "chat" and (_PROMISE.search(sentence) or _CLAIM.search(sentence))
        return self._words.issuperset(names + deeds) and not claims

    def filter(self, text: str) -> str:
        if self._use == "translation":  # a part of it would not say the same
            return text.strip() if self.bear_out(text) else ""
        text = _CALL.split(text)[0]  # asked for words, it may write a call all the same
        sentences = (sentence.strip() for sentence in _SENTENCE_END.split(text))
        return " ".join(sentence for sentence in sentences if sentence and self.bear_out(sentence))


def _spelt_dates(text: str) -> Iterator[str]:
    for found in ISO_DATE.findall(text):
        with suppress(ValueError):
            yield f"{date.fromisoformat(found):%A %B %b}"


async def write_truthfully(
    model: Model, request: ModelRequest, facts: Facts, show: Callable[[str], None]
) -> str:
    """`show` gets the text so far, in whole words, so the word that is false is never seen."""
    written = ""

    def on_delta(channel: Channel, text: str) -> None:
        nonlocal written
        if channel == "text":
            written += text
            show(facts.filter(written.rpartition(" ")[0]))

    reply = await model.generate(replace(request, on_delta=on_delta))
    unfinished = _SENTENCE_END.split(reply.text)[-1] if reply.truncated else ""
    return facts.filter(reply.text.removesuffix(unfinished) or reply.text)
