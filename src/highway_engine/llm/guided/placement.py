"""Checks which parameter a value went into, against the grammar of the message.

A small model copies values well, but tends to put each into the first parameter that could hold it.
"""

import re

from msgspec.structs import replace

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm.guided.fields import Field, Heard
from highway_engine.llm.words import FILLERS, mentions, same_word, words_of

# How a schema names the two ends of anything that moves, and how a sentence marks them.
_SOURCE_NAMES = {"from", "source", "origin", "departure", "pickup", "start", "sender"}
_TARGET_NAMES = {"to", "target", "destination", "arrival", "dropoff", "end", "recipient"}
_SOURCE_MARKS = {
    "from",
    "out",
    "leave",
    "leaving",
    "depart",
    "departing",
    "live",
    "based",
    "am",
    "m",
}
_TARGET_MARKS = {"to", "into", "visit", "visiting", "arrive", "arriving"}
_SHORT_MESSAGE_WORDS = 5
_CORRECTION = re.compile(
    r"\b(?:sorry|actually|meant?|instead|make (?:it|that)|change|oops)\b", re.I
)
_RETRACTION = re.compile(
    r"\b(?:not|instead of|rather than) (?:on |to |from |at |in )?([^,.!?]+)", re.I
)


def without_retraction(fields: list[Field], heard: Heard) -> Heard:
    """In "Dublin, not Lisbon", Lisbon is no value. It says which one Dublin replaces."""
    if found := _RETRACTION.search(heard.text):
        retracted = replace(heard, text=found[1])
        for field in fields:
            if (old := heard.known.get(field.name)) is None:
                continue
            if mentions(str(old), found[1]) or old in (field.options(retracted) or {}).values():
                known = {name: value for name, value in heard.known.items() if name != field.name}
                text = heard.text.replace(found[0], "")
                return replace(heard, text=text, known=known, asked=[field.name], corrects=True)
    return heard


def is_echo(field: Field, value: Json, heard: Heard) -> bool:
    """Whether the model would overwrite a value with the whole of a sentence."""
    said = words_of(heard.text)
    rewrites = type(field) is Field and field.name in heard.known and isinstance(value, str)
    return rewrites and words_of(value) == said and len(said) > 2 and bool(FILLERS & {*said})


def placed(fields: list[Field], values: JsonObject, heard: Heard) -> JsonObject:
    values = _said_once_used_once(fields, _without_echoes(fields, values, heard), heard)
    texts = [field for field in fields if type(field) is Field]
    sources = [field for field in texts if _is_named(field, _SOURCE_NAMES)]
    targets = [field for field in texts if _is_named(field, _TARGET_NAMES)]
    if len(sources) == len(targets) == 1 and sources != targets:
        return _between(sources[0], targets[0], values, heard)
    return values


def _without_echoes(fields: list[Field], values: JsonObject, heard: Heard) -> JsonObject:
    """A short message that gave other values is not, as a whole, one more."""
    said = words_of(heard.text)
    texts = {field.name for field in fields if type(field) is Field}
    if len(said) > _SHORT_MESSAGE_WORDS or not set(values) - texts:
        return values
    return {k: v for k, v in values.items() if k not in texts or words_of(v) != said}


def _said_once_used_once(fields: list[Field], values: JsonObject, heard: Heard) -> JsonObject:
    """The parameter that was asked for keeps a shared value, or else one that the message names."""

    def claim(field: Field) -> tuple[bool, bool]:
        return heard.asked[:1] != [field.name], not mentions(heard.text, field.label)

    kept: JsonObject = {}
    for field in sorted((field for field in fields if field.name in values), key=claim):
        value = values[field.name]
        times_said = heard.text.casefold().count(str(value).casefold())
        shared = not isinstance(value, bool) and [*kept.values()].count(value) >= max(times_said, 1)
        if not (shared or (kept and len(heard.text.split()) == 1)):
            kept[field.name] = value
    return kept


def _between(source: Field, target: Field, values: JsonObject, heard: Heard) -> JsonObject:
    ends = [source.name, target.name]
    given = [name for name in ends if name in values]
    marked = {name: _marked_end(values[name], heard.text) for name in given}
    if len(given) == 2:
        # Only a "to" right before it counts here, since "to fly Oslo-Rome" starts at Oslo.
        crossed = marked[target.name] == 0 or mentions(heard.text, f"to {values[source.name]}")
        if crossed and marked[source.name] != marked[target.name]:
            return values | {source.name: values[target.name], target.name: values[source.name]}
    if len(given) != 1:
        return values

    asked = [name for name in heard.asked if name in ends]
    known = [name for name in ends if name in heard.known]
    named = [field.name for field in (source, target) if _is_spelt_out(field, heard)]
    if heard.corrects or len(named) == 1:
        owner = (asked if heard.corrects else named) or given
    elif (end := marked[given[0]]) is not None:
        owner = [ends[end]]
    elif known and (_CORRECTION.search(heard.text) or not asked):
        owner = known[-1:]
    else:
        owner = asked or given
    return {name: v for name, v in values.items() if name not in ends} | {
        owner[0]: values[given[0]]
    }


def _marked_end(value: str, text: str) -> int | None:
    """0 for the source and 1 for the target, by the nearest mark shortly before the value."""
    words, first = words_of(re.sub(r"(?<!from )\bthere\b", "to there", text)), words_of(value)[0]
    first = first if mentions(text, first) else "there"
    at = next((index for index, word in enumerate(words) if same_word(word, first)), 0)
    for word in reversed(words[max(at - 3, 0) : at]):
        if word in _SOURCE_MARKS | _TARGET_MARKS:
            return int(word in _TARGET_MARKS)
    return None


def _is_named(field: Field, names: set[str]) -> bool:
    title = str(field.schema.get("title", ""))
    return bool(names & {*words_of(f"{field.name} {title}"), *words_of(field.description)[-1:]})


def _is_spelt_out(field: Field, heard: Heard) -> bool:
    """As in "change the origin to Oslo"."""
    return field.label not in ("from", "to") and mentions(heard.text, field.label)
