"""Streams a model's reply without the sentences that the facts do not bear out."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Literal, TypeAlias

from msgspec.structs import replace

from highway_engine.llm import Channel, Model, ModelRequest
from highway_engine.small_models.dates import ISO_DATE
from highway_engine.small_models.words import fraction_found, numbers_in, words_of

Use: TypeAlias = Literal["report", "chat", "translation"]

_ABBREVIATIONS = str.split("Mr Mrs Ms Dr St Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec")
_SENTENCE_END = re.compile(
    "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS) + r"(?<=[.!?])\s++(?![a-z])|\n+"
)
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_AMOUNT = re.compile(r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?")
_THOUSANDS_GAP = re.compile(r"(?<=\d)\s(?=\d{3}\b)")
_OTHER_MARKS = str.maketrans(".,", ",.")
_CLOCK = re.compile(r"(?<![\d:+])(\d\d):(\d\d)(?! ?[ap]\.?m\b)", re.I)
_HALF_DAY = re.compile(r"\b(\d\d?)(?:[:.]\d\d)? ?([ap])\.?m\b")
_NAME = re.compile(r"(?<=[\w,:;.)] )[(\"'*“]*(\w\w+)")
# "It is priced at 80" tells of no deed.
_STATES = "need|needed|indeed|required|priced|rated|located|based|expected|estimated|interested"
_DONE = rf"(?!(?:{_STATES})\b)(\w\w+ed|sent|paid)\b"
_DEED = re.compile(
    r"(?:\b(?:be|been|being|is|are|was|were|have|ve|re|I|[Ww]e)|\b(?:[Ii]t|[Tt]hat)\Ws) "
    rf"(?:(?:now|all|already|also|just|\w+ly) )?{_DONE}"
)
_DENIAL = re.compile(
    rf"(?:\bnot|n\Wt|\bnever)[ _](?:yet |been |be )*{_DONE}|\b{_DONE}: (?:false|null)\b", re.I
)
_CURRENCIES = [
    re.compile(names, re.I)
    for names in (r"\$|usd\b|d[oó]ll?ar", r"€|(?<![a-z])eur(?:os?)?\b", r"£|gbp\b")
]
_CALL = re.compile(r"[\[{]|<(?![\s\d$€£=])")
_WILL = r"\b(?:I|we|you)(?:\Wll| will| shall|\Wm going to| am going to)\b"
_PROMISE = re.compile(rf"{_WILL}|\bwill be\b|\blet me (?!know)", re.I)
_PROMISED = re.compile(rf"{_WILL} (?:also |now |soon )?(?!(?:be|need|see)\b)(\w+)", re.I)
_CLAIM = re.compile(
    rf"\b(?:I|we)(?:\Wve| have| just| already)* (?:{_DONE}|(?:made|found|put)\b)"
    r"|\b(?:has|have) been\b|\b(?:is|are) now\b|^\w+ing (?:your|a|the|it|\w+ for)\b",
    re.I,
)


class Facts:
    """What a sentence may state: only the numbers, names and deeds, such as "booked", in `text`.

    Unless it reports on a tool's result, it may neither promise a thing nor say that it was done.
    A translation spells names its own way, so only its numbers and currencies are checked.
    """

    def __init__(self, text: str, use: Use, record: str | None = None) -> None:
        """`record` is the part of `text` that shows what was done, if not all of it does."""
        clocks = [(int(hour), minute) for hour, minute in _CLOCK.findall(text)]
        # 21:30 is also 9:30, 9.30 and 21.30.
        dials = " ".join(f"{h % 12 or 12} {h % 12 or 12}.{m} {h}.{m}" for h, m in clocks)
        self._numbers = _figures(f"{text} {dials}") | _spelt_numbers(text)
        self._hours = {hour for hour, _ in clocks} | _hours(text)
        self._words = {*words_of(" ".join([text, *_spelt_dates(text)])), "am", "pm", "id", "i"}
        self._deeds = {*words_of(_DENIAL.sub("", text if record is None else record))}
        self._other_currencies = [names for names in _CURRENCIES if not names.search(text)]
        self.use = use

    def bear_out(self, sentence: str) -> bool:
        if any(names.search(sentence) for names in self._other_currencies):
            return False
        if self.use == "translation":  # 1,840.25 may have become 1.840,25 or 1 840,25
            return any(
                all(self._has_figure(figure) for figure in _FIGURE.findall(text))
                for text in (sentence, _THOUSANDS_GAP.sub("", sentence))
            )
        spelt = _spelt_numbers(sentence) - {Decimal(1)}  # "one" is often no number
        if not self._numbers >= _figures(sentence) | spelt:
            return False
        if any((hour + 12) % 24 in self._hours for hour in _hours(sentence) - self._hours):
            return False
        names = words_of(" ".join(name for name in _NAME.findall(sentence) if name[0].isupper()))
        if self.use == "chat" and (_PROMISE.search(sentence) or _CLAIM.search(sentence)):
            return False
        is_question = sentence.endswith("?")
        return self._words.issuperset(names) and (is_question or self._has_deeds(sentence))

    def filter(self, text: str) -> str:
        if self.use == "translation":  # a part of it would not say the same
            return text.strip() if self.bear_out(text) else ""
        text = _CALL.split(text)[0]  # asked for words, it may write a call all the same
        sentences = (sentence.strip() for sentence in _SENTENCE_END.split(text))
        return " ".join(sentence for sentence in sentences if sentence and self.bear_out(sentence))

    def _has_figure(self, figure: str) -> bool:
        readings = figure, figure.translate(_OTHER_MARKS)
        return any(self._numbers >= _figures(reading) for reading in readings)

    def _has_deeds(self, sentence: str) -> bool:
        denied = words_of(" ".join(map("".join, _DENIAL.findall(sentence))))
        stated = _DENIAL.sub("", sentence)
        deeds = words_of(" ".join(_DEED.findall(stated)))
        promised = words_of(" ".join(_PROMISED.findall(stated)))
        if promised and fraction_found(promised, self._deeds) < 1:  # "arrives" allows "arrive"
            return False
        # In a whole conversation, a word may be about another thing than the one denied.
        contradicts = self.use == "report" and self._deeds.intersection(denied)
        return self._deeds.issuperset(deeds) and not contradicts


def _figures(text: str) -> set[Decimal]:
    """1,840.50 is one number, and 7.1.2027 is three."""
    return {
        Decimal(part.replace(",", ""))
        for figure in _FIGURE.findall(text)
        for part in ([figure] if _AMOUNT.fullmatch(figure) else re.split("[.,]", figure))
    }


def _spelt_numbers(text: str) -> set[Decimal]:
    return set(map(Decimal, numbers_in(_FIGURE.sub("", text))))


def _hours(text: str) -> set[int]:
    """The hours that are written with AM or PM, from 0 to 23."""
    return {int(hour) % 12 + 12 * (half == "p") for hour, half in _HALF_DAY.findall(text.lower())}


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
    if reply.truncated and facts.use == "translation":
        return ""
    unfinished = _SENTENCE_END.split(reply.text)[-1] if reply.truncated else ""
    return facts.filter(reply.text.removesuffix(unfinished) or reply.text)
