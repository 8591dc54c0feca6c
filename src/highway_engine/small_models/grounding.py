"""Finds the arguments that a model which calls tools by itself has made up.

Such a model rightly turns "San Francisco" into SFO, adds up a total or composes an email, so
only what cannot be derived is refused. Guided calls get the stricter check of `guided/fields.py`.
"""

import re
from collections.abc import Sequence
from datetime import date

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ChatMessage, ToolSchema
from highway_engine.llm.schemas import compact, inline_references
from highway_engine.small_models.dates import MONTHS, WEEKDAYS, find_dates
from highway_engine.small_models.words import NUMBER_WORD, words_of

_IDENTIFIER_NAMES = {"id", "number", "reference", "ref", "sku", "code", "iban", "phone"}
_ABOUT_TIME = re.compile(
    rf"\d|\b(?:{'|'.join(name[:3] for name in (*MONTHS, *WEEKDAYS))}|now|asap|soon|earl|next|last"
    r"|any|when|spring|summer|autumn|fall|winter|christmas|xmas|easter|thanksgiving|halloween"
    r"|valentine|eve|eid|diwali|ramadan|passover|hanukkah|quarter|pick|choose|decide|surprise)"
    r"|day|week|month|year|night|morning|noon|hour|date",
    re.IGNORECASE,
)
# Words that only English has. In another language, "tomorrow" would go unnoticed.
_ENGLISH = re.compile(
    r"\b(?:the|to|and|you|from|want|please|need|would|with|book|what|find|my)\b", re.I
)


def made_up_arguments(
    tool: ToolSchema, arguments: JsonObject, messages: Sequence[ChatMessage], today: date
) -> list[str]:
    """The required arguments whose values have no possible source in the conversation."""
    schema = inline_references(tool.parameters)
    properties = schema.get("properties", {})
    return [
        name
        for name in schema.get("required", ())
        if isinstance(value := arguments.get(name), str)
        and isinstance(properties.get(name), dict)
        and value not in compact(schema) + tool.description
        and _is_invented(name, properties[name], value, messages, today)
    ]


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAMES.intersection(words_of(name)[-1:]))


def _is_invented(
    name: str, schema: Json, value: str, messages: Sequence[ChatMessage], today: date
) -> bool:
    if re.match(r"\d{4}-\d\d-\d\d", value):
        return value[:10] != today.isoformat() and _no_source_of_date(value[:10], messages, today)
    if re.fullmatch(r"[^@\s]+@[^@\s]+", value):
        parts = words_of(value.partition("@")[0])
    elif is_identifier(name):
        parts = [digits.lstrip("0") for digits in re.findall(r"\d+", value)]
    else:
        return False
    known = "".join(re.sub(r"\W", "", text.casefold()) for text in _sources(messages))
    if all(part in known for part in parts):
        return False
    typed = " ".join(message.content for message in messages if message.role == "user")
    spelt_out = re.search(rf"\b(?:{NUMBER_WORD})[ ,-]+(?:{NUMBER_WORD}|hundred)\b", typed, re.I)
    return not spelt_out and not any(part in known for part in parts if len(part) > 3)


def _no_source_of_date(day: str, messages: Sequence[ChatMessage], today: date) -> bool:
    if any(day in text for text in _sources(messages)):
        return False
    typed = [message.content for message in messages if message.role == "user"]
    spoken = _sources([message for message in messages if message.role != "system"])
    # "What date?" gives no date, but "Shall I try Friday?" does.
    if any(_ABOUT_TIME.search(text) for text in typed) or any(
        re.search(r"\d", text) or find_dates(text, today) for text in spoken
    ):
        return False
    system = " ".join(message.content for message in messages if message.role == "system")
    if set(find_dates(system, today).values()) - {today}:
        return False
    everything = " ".join(typed).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return everything.isascii() and bool(_ENGLISH.search(everything))


def _sources(messages: Sequence[ChatMessage]) -> list[str]:
    """Errors are left out, since the error for a made-up value quotes that value."""
    return [message.content for message in messages if not message.is_error]
