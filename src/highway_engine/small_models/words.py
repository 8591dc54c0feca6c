"""Finds and compares the words and numbers in English text, allowing for typos."""

import re
import unicodedata
from collections.abc import Iterable

from rapidfuzz.distance import OSA

_SMALL = str.split(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_NUMBERS = {word: value for value, word in enumerate(_SMALL)}
_NUMBERS |= {word: 10 * tens for tens, word in enumerate(_TENS, 2)}
NUMBER_WORD = (
    rf"(?:{'|'.join(_TENS)})(?:[- ](?:{'|'.join(_SMALL[1:10])}))?|{'|'.join(_SMALL[::-1])}"
)
ORDINALS = str.split(
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
ORDINALS += [*(f"twenty-{word}" for word in ORDINALS[:9]), "thirtieth", "thirty-first"]

FILLERS = frozenset(
    str.split(
        "a an the and or but of to from in on at for with by about under is are was be am do does "
        "i m s d ll re t me my we us our you your it its this that these those there here some any "
        "one ones something anything nothing somewhere anywhere stuff thing things please pls ok "
        "okay yes yeah sure thanks thank hi hello hey bye just then so well oh like want need "
        "would can could have let make get know what where when which who how not no null none "
        "unknown never maybe later yet else all actually sorry wait instead meant "
        "cheap cheaper cheapest best"
    )
)

_NUMBER = re.compile(
    rf"(?<![\w.])(?<!\w-)\d++(?:,\d{{3}})*(?:\.\d+)?(?!st|nd|rd|th)|\b(?:{NUMBER_WORD})\b"
)
# Thai and the scripts after it may run into a Latin word without a space.
_WORD = re.compile(r"[^\W\d_\u0e00-\U0010ffff]+|[^\W\d_a-z]+|\d+")
_IDENTIFIER_NAMES = {"id", "number", "reference", "ref", "sku", "code", "iban", "phone", "email"}
_PRONOUN_ONE = re.compile(r"\b(?:the|that|this|which)(?: \w+){0,2} one\b")


def number_of(text: str) -> float | None:
    if text[:1].isdecimal():
        return float(text.replace(",", ""))
    parts = re.split("[- ]", text)
    return sum(_NUMBERS[part] for part in parts) if parts[0] in _NUMBERS else None


def numbers_in(text: str) -> list[float]:
    """The numbers written in digits or in words, but not as part of a code such as A-17."""
    return [number_of(found) or 0 for found in _NUMBER.findall(_PRONOUN_ONE.sub("", text.lower()))]


def words_of(text: str) -> list[str]:
    """Lower-case words without accents. `flight_id`, `FlightId` and `flight id` are the same."""
    split = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    letters = (c for c in unicodedata.normalize("NFKD", split) if not unicodedata.combining(c))
    return _WORD.findall("".join(letters).casefold())


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAMES.intersection(words_of(name)[-1:]))


def same_word(one: str, other: str) -> bool:
    """Equal except for a plural or a typo. Digits must match exactly."""
    if one == other or one.isdigit() or other.isdigit():
        return one == other
    typos = min(len(one), len(other)) // 4
    return one[0] == other[0] and OSA.distance(one, other, score_cutoff=2) <= min(typos, 2)


def fraction_found(words: list[str], among: Iterable[str]) -> float:
    known = set(among)
    found = [word in known or any(same_word(word, other) for other in known) for word in words]
    return sum(found) / max(len(found), 1)
