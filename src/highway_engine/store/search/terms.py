"""Splits text into the terms that are indexed and searched for.

PostgreSQL's own parser will not do. It knows letters and their cases only as the database's locale
does, and it takes a whole Chinese or Thai sentence for one word.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

_LONGEST_TERM = 64
_LONGEST_GRAM = 3

_ASCII_TERM = re.compile(f"([a-z0-9]{{1,{_LONGEST_TERM}}})[a-z0-9]*")

# Scripts that have no spaces between words. Korean has some, but joins particles to its words.
_UNSPACED = re.compile(
    "(["
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f"  # Myanmar
    "\u1780-\u17ff"  # Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff"  # kana, Bopomofo
    "\u3400-\u9fff\U00020000-\U000323af"  # Han
    "\uac00-\ud7af"  # Hangul
    "]+)"
)
# Marks that people leave out as they type. In other scripts, a mark is part of the spelling.
_OPTIONAL = re.compile(
    "["
    "\u0300-\u036f"  # accents of Latin, Greek and Cyrillic
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points
    "\u0640\u064b-\u065f\u0670"  # Arabic vowels and elongation
    "\u00ad\u200c-\u200f\u2060\ufe00-\ufe0f"  # invisible characters
    "]"
)
# Where a word ends, although normalising would join it to the next: at a sign that Unicode spells
# out in letters, as in Kettle™, and at the half-space of Persian.
_HIDDEN_BREAK = re.compile("[\u2116\u2120\u2122]|(?<=[\u0600-\u06ff])\u200c")
# Unicode does not take these apart into a letter and an accent.
_PLAIN_LETTERS = {"\u0131": "i", "ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe"}
# Persian and Arabic keyboards give different characters for kaf and yeh.
_PLAIN_LETTERS |= {"\u06a9": "\u0643", "\u06cc": "\u064a", "\u0649": "\u064a"}


def terms_to_index(text: str) -> list[str]:
    """The text's distinct terms, in order."""
    return list(dict.fromkeys(chain.from_iterable(map(_terms_in, dict.fromkeys(text.split())))))


def terms_to_find(query: str) -> list[str]:
    """The terms that a text has if it has all of the query's words."""
    terms: list[str] = []
    for word, is_unspaced in _words(query):
        terms += _grams(word, min(len(word), _LONGEST_GRAM)) if is_unspaced else [word]
    return list(dict.fromkeys(terms))


def _terms_in(text: str) -> list[str]:
    """Where words have no bounds, any short run of characters may be one."""
    if text.isascii():  # most text, and ten times quicker
        return _ASCII_TERM.findall(text.lower())
    terms: list[str] = []
    for word, is_unspaced in _words(text):
        if is_unspaced:
            terms += (gram for n in range(1, _LONGEST_GRAM + 1) for gram in _grams(word, n))
        else:
            terms.append(word)
    return terms


def _words(text: str) -> Iterator[tuple[str, bool]]:
    """Each word in its plain form, and whether it is a run of a script without spaces."""
    text = _HIDDEN_BREAK.sub(" ", text)
    decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    plain = unicodedata.normalize("NFC", "".join(map(_plain, decomposed)))
    for word in plain.split():
        for number, part in enumerate(_UNSPACED.split(word)):
            if part:
                yield (part, True) if number % 2 else (part[:_LONGEST_TERM], False)


@lru_cache(maxsize=2**14)
def _plain(character: str) -> str:
    if _OPTIONAL.match(character):
        return ""
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category[0] in "LMN":
        return _PLAIN_LETTERS.get(character, character)
    return f" {character} " if category == "So" else " "  # an emoji is a word


def _grams(word: str, length: int) -> list[str]:
    return [word[start : start + length] for start in range(len(word) - length + 1)]
