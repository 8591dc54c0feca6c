"""Suggestions for a name that was probably mistyped."""

from collections.abc import Iterable

from rapidfuzz import fuzz, process

from highway_engine.core.limits import MAX_NAME_LENGTH


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to add to a message, or nothing if no known name is close."""
    names = sorted(each for each in known if len(each) <= MAX_NAME_LENGTH)
    close = process.extractOne(
        name[:MAX_NAME_LENGTH], names, scorer=fuzz.ratio, processor=str.lower, score_cutoff=65
    )
    return f" Did you mean '{close[0]}'?" if close else ""
