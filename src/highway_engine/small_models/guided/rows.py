"""The model says which row of a result the user means.

A small model cannot find the lowest of three prices. It can tell that "whichever costs least"
means "cheapest", so the engine labels the rows and the model chooses a label.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import Model
from highway_engine.small_models.dates import find_times, without_dates
from highway_engine.small_models.guided.fields import Field
from highway_engine.small_models.guided.prompts import MultipleChoice
from highway_engine.small_models.words import (
    FILLERS,
    NUMBER_WORD,
    ORDINALS,
    is_identifier,
    number_of,
    same_word,
    words_of,
)

Labels: TypeAlias = dict[str, JsonObject]

_MAX_ROWS = 10
_MAX_LABEL_LENGTH = 40
# For each measure: column names, the labels of its lowest and highest rows, and related words.
_MEASURES = [
    ("price cost fare fee rate total usd eur", "cheapest", "most expensive", "expensive"),
    ("duration minutes hours", "shortest", "longest", "quickest fastest slowest"),
    ("distance km miles", "nearest", "farthest", "closest furthest"),
    ("rating stars score", "worst rated", "best rated", "reviews rated best top"),
    ("age", "newest", "oldest", "recent"),
]
_BY_TIME = ("", "earliest", "latest", "soon soonest later morning evening")
_CLOCK = re.compile(r"\d+[:-]\d\d")
_NUMBERED = re.compile(
    rf"(?:^|#|\b(?:option|number|no\.|choice|item) )(\d|{NUMBER_WORD})\b(?! of)"
    r"|\b(\d)(?:st|nd|rd|th)"
)
WHICH_ROW = MultipleChoice(
    "item",
    "Say which of the items the user's message means.",
    [
        (f"Items: {items}\nMessage: {message}", item)
        for items, message, item in [
            ("shortest, longest", "the quickest please", "shortest"),
            ("Hotel Astra, first", "the astra, for the first of my trips", "Hotel Astra"),
            ("cheapest, most expensive", "whichever costs less", "cheapest"),
            ("first, third", "not the first, the third", "third"),
            ("earliest, latest", "I'd rather go in the evening", "latest"),
        ]
    ],
)


def rows_in(result: Json) -> list[JsonObject]:
    """The first list of objects in a result."""
    if isinstance(result, list):
        return [row for row in result if isinstance(row, dict)][:_MAX_ROWS]
    nested = map(rows_in, result.values() if isinstance(result, dict) else ())
    return next(filter(None, nested), [])


def values_from(row: JsonObject, fields: list[Field]) -> JsonObject:
    """The arguments that a row supplies, or none if the tool does not act on such rows."""
    values = {}
    for field in fields:
        aliases = (field.name, "id") if field.name.endswith(("_id", "Id")) else (field.name,)
        if (key := next((alias for alias in aliases if alias in row), None)) and field.required:
            values[field.name] = str(row[key]) if field.schema.get("type") == "string" else row[key]
    lead = next(iter(row), None)
    return values if any(is_identifier(name) or name == lead != "name" for name in values) else {}


async def pick_row(model: Model, rows: list[JsonObject], text: str) -> JsonObject | None:
    """None unless the text contains a label. Offered all the labels, a small model guesses."""
    if not (labels := labels_in(text, rows)):
        return None
    return labels[
        await WHICH_ROW.ask(model, f"Items: {', '.join(labels)}\nMessage: {text}", [*labels])
    ]


def labels_in(text: str, rows: list[JsonObject]) -> Labels:
    """The labels in the text, or else both extremes of each measure, such as price, it names."""
    plain = without_dates(text)
    numbers = {number_of("".join(found)) for found in _NUMBERED.findall(plain)}
    words = words_of(plain) + [place for n, place in enumerate(ORDINALS, 1) if n in numbers]
    labels = dict(zip(ORDINALS, rows, strict=False)) | {"last": rows[-1]}
    hinted: Labels = {}
    for about, ends in _extremes(rows):
        labels = ends | labels
        if any(_is_among(word, words) for word in about.split()):
            hinted = ends | hinted
    held = {k: row for k, row in labels.items() if all(_is_among(w, words) for w in k.split())}
    return dict(_quoted(rows, text)) | held or hinted


def _is_among(word: str, words: list[str]) -> bool:
    """A long word may be misspelt or have another ending, but "least" is not "last"."""
    stems = {other.removesuffix("s")[:5] for other in words}
    misspelt = len(word) > 5 and any(same_word(word, other) for other in words)
    return misspelt or word.removesuffix("s")[:5] in stems


def _quoted(rows: list[JsonObject], text: str) -> Iterator[tuple[str, JsonObject]]:
    """The rows that the text singles out by quoting an id, a price or a word of a name."""
    cells = [{token: str(v) for v in row.values() for token in _tokens(str(v))} for row in rows]
    owners = Counter(token for own in cells for token in own)
    clocks = " ".join(f"{clock:%H:%M}" for clock in find_times(text).values())
    said = _tokens(f"{without_dates(text)} {clocks}") & owners.keys()
    fewest = min((owners[token] for token in said), default=0)
    quoted = {token for token in said if owners[token] == fewest < len(rows)}
    for own, row in zip(cells, rows, strict=True):
        if shared := own.keys() & quoted:
            yield own[max(sorted(shared), key=len)][:_MAX_LABEL_LENGTH], row


def _tokens(text: str) -> set[str]:
    words = {word for word in words_of(text.lower()) if len(word) > 2 and word not in FILLERS}
    numbers = re.findall(r"\d+(?:[.:]\d+)+|\d{2,}|\b[a-z]+\d+\b", text.lower())
    return (words - set(ORDINALS)) | {number.lstrip("0") for number in numbers}


def _extremes(rows: list[JsonObject]) -> Iterator[tuple[str, Labels]]:
    """For each column that can sort the rows: words for it, and its lowest and highest rows."""
    for column, sample in rows[0].items():
        measures = [_measure(row.get(column)) for row in rows]
        if is_identifier(column) or not all(measures) or min(measures) == max(measures):
            continue
        name = " ".join(words_of(column))
        plain = (name, f"lowest {name}", f"highest {name}", "")
        known = (kind for kind in _MEASURES if set(kind[0].split()) & set(name.split()))
        names, least, most, others = next(known, _BY_TIME if _CLOCK.match(str(sample)) else plain)
        low, high = (rows[measures.index(end(measures))] for end in (min, max))
        yield f"{names} {others}", {least: low, most: high}


def _measure(value: Json) -> list[float]:
    """A sort key for 310, "$310", "09:05", "2h 30m" or "2027-03-03". Empty for other text."""
    if isinstance(value, bool) or not re.match(r"[$€£]?\d", text := str(value)):
        return []
    return [float(part) for part in re.findall(r"\d+(?:\.\d+)?", text.replace(",", ""))]
