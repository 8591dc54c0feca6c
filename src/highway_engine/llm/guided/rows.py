"""The model says which row of a result the user means.

A small model cannot find the lowest of three prices. It can tell that "whichever costs least"
means "cheapest", so the engine labels the rows and the model chooses a label.
"""

import re
from collections import Counter
from collections.abc import Iterator

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm.dates import find_times, without_dates
from highway_engine.llm.grounding import is_identifier
from highway_engine.llm.guided.choice import choose_item
from highway_engine.llm.guided.fields import Field
from highway_engine.llm.request import Ask
from highway_engine.llm.words import FILLERS, ORDINALS, words_of

# A row that the message neither quotes nor describes in one of these ways would be a guess.
SELECTION = re.compile(
    rf"(?:\b(?:option|number|no\.|choice|item) |#|^)(?:\d|one|two|three|four|five)\b(?! of)"
    rf"|\b(?:{'|'.join(ORDINALS[:10])}|\d(?:st|nd|rd|th)|\w{{2,}}est|(?:most|least) \w+|best|last"
    r"|top|cheap\w*|earl\w+|less|soon|morning|evening|middle)\b",
    re.IGNORECASE,
)
_MOST_ROWS = 10
# The words for a column's least and greatest value, by what its name says that it measures.
_EXTREMES = [
    ({"price", "cost", "fare", "fee", "rate", "total", "usd", "eur"}, "cheapest", "most expensive"),
    ({"duration", "minutes", "hours"}, "shortest", "longest"),
    ({"distance", "km", "miles"}, "nearest", "farthest"),
]


def rows_in(result: Json) -> list[JsonObject]:
    """The first list of objects in a result."""
    if isinstance(result, list):
        return [row for row in result if isinstance(row, dict)][:_MOST_ROWS]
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


def row_named_in(text: str, rows: list[JsonObject]) -> JsonObject | None:
    """The one row that the text quotes from: its id, its price, a word of its name."""
    marks = [{mark for value in row.values() for mark in _marks(str(value))} for row in rows]
    owners = Counter(mark for own in marks for mark in own)
    quoted = {mark for mark in _marks(_less_days(text)) if owners[mark] == 1}
    hits = [len(own & quoted) for own in marks]
    return rows[hits.index(max(hits))] if max(hits) and hits.count(max(hits)) == 1 else None


async def pick_row(ask: Ask, text: str, rows: list[JsonObject]) -> JsonObject | None:
    if row := row_named_in(text, rows):
        return row
    if not SELECTION.search(without_dates(text)):
        return None
    labels = dict(zip(ORDINALS, rows, strict=False)) | {"last": rows[-1]}
    for label, row in _extremes(rows):
        labels.setdefault(label, row)
    return labels.get(await choose_item(ask, [*labels], text) or "")


def _less_days(text: str) -> str:
    """The text with each time as rows write it, and without the digits of its dates."""
    clocks = " ".join(f"{clock:%H:%M}" for clock in find_times(text).values())
    return f"{without_dates(text)} {clocks}"


def _marks(text: str) -> set[str]:
    words = {word for word in words_of(text) if len(word) > 2 and word not in FILLERS}
    numbers = re.findall(r"\d+(?:[.:]\d+)+|\d{2,}|\b[a-z]+\d+\b", text.lower())
    return (words - set(ORDINALS)) | {number.lstrip("0") for number in numbers}


def _extremes(rows: list[JsonObject]) -> Iterator[tuple[str, JsonObject]]:
    for column, sample in rows[0].items():
        measures = [_measure(row.get(column)) for row in rows]
        if is_identifier(column) or not all(measures) or min(measures) == max(measures):
            continue
        name = words_of(column)
        least, most = f"lowest {' '.join(name)}", f"highest {' '.join(name)}"
        if re.match(r"\d+[:-]\d\d", str(sample)):
            least, most = "earliest", "latest"
        least, most = next(((a, b) for hints, a, b in _EXTREMES if hints & {*name}), (least, most))
        yield least, rows[measures.index(min(measures))]
        yield most, rows[measures.index(max(measures))]


def _measure(value: Json) -> list[float]:
    """What orders 310, "$310", "09:05", "2h 30m" or "2027-03-03". Empty for other text."""
    if isinstance(value, bool) or not re.match(r"[$€£]?\d", text := str(value)):
        return []
    return [float(part) for part in re.findall(r"\d+(?:\.\d+)?", text.replace(",", ""))]
