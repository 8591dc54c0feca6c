"""A tool's parameters, with a class for each kind of value that can be found in a message.

A field offers the model only values that are in the message. Where it cannot list them, as with
free text, the model writes one and the field checks it afterwards.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time

import msgspec

from highway_engine.core.json_schema import violations
from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import ToolSchema
from highway_engine.llm.schemas import inline_references
from highway_engine.small_models.dates import (
    MONTHS,
    find_dates,
    find_times,
    normalize,
    without_dates,
)
from highway_engine.small_models.words import (
    FILLERS,
    fraction_found,
    is_identifier,
    mentions,
    numbers_in,
    words_of,
)

_CODE = re.compile(r"(?<![$€£])\b(?:[A-Z]{2,3} (?=\d))?[\w-]*\d[\w-]*|\b[A-Z]{3,}\b")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
URL = re.compile(r"https?://[^\s<>\"]*[^\s<>\".,;!?)]")
_MONTH = re.compile(rf"\b(?:(?:this|next) month|(?:{'|'.join(MONTHS)})(?! (?:i|we|be)\b))\b", re.I)
_ABOUT_TIME = re.compile(r"\b(?:when|day|date|time|period|deadline|due)\b", re.I)
_EXAMPLES_BEGIN = re.compile(r"[(:]|such as|e\.g|(?<=\w) (?=[A-Z])")
_LEADING_PREPOSITION = re.compile(r"^(?:from|to|in|at|on|for|under) ", re.I)
_PROPER_NOUN = re.compile(r"(?<=[\w,] )[A-Z][^\W\d]+(?:[ -][A-Z][^\W\d]+)*")
_REFERS_BACK = {"there", "same", "that"}


class Utterance(msgspec.Struct):
    """A user's message, and the context needed to interpret it."""

    text: str
    now: datetime
    known: JsonObject
    """The arguments so far."""
    asked: list[str]
    """The parameters that the user was just asked for."""
    facts: JsonObject
    before: str
    """The user's previous message, if no tool has run since."""
    grounding: bool
    """Whether a value that the model writes must come from the user's words."""

    @property
    def refers_back(self) -> bool:
        return bool(_REFERS_BACK.intersection(words_of(self.text)))

    @property
    def earlier(self) -> str:
        short = [(name, v) for name, v in self.facts.items() if isinstance(v, str) and len(v) < 60]
        return ", ".join(f"{name} is {value}" for name, value in short[-6:]) or self.before


class Field:
    """Free text, and the base of the other kinds."""

    def __init__(self, tool: ToolSchema, name: str, schema: JsonObject, required: bool) -> None:
        self.tool, self.name, self.schema, self.required = tool, name, schema, required
        self.label = " ".join(words_of(name))
        self.description = str(schema.get("description", "")).rstrip(".")
        self.choices = [*map(str, schema.get("enum", ()))]
        self.is_text = type(self) in (Field, NameField, CodeField)
        purpose = _EXAMPLES_BEGIN.split(tool.description)[0]
        self._own_words = words_of(f"{tool.name} {purpose} {name}")
        self._topic = set(self._own_words) - FILLERS
        self._about_time = bool(_ABOUT_TIME.search(f"{self.label} {self.description}"))

    def options(self, message: Utterance) -> JsonObject | None:
        """What the model may write, and the value that each stands for. None if it is free."""
        may_have_one = self.content_words(message.text) or message.refers_back
        return None if may_have_one or not message.grounding else {}

    def content_words(self, text: str) -> list[str]:
        """The words that could be a value: not "something", nor the tool's own "a flight"."""
        words = words_of(text if self._about_time else without_dates(text))
        return [w for w in words if w not in FILLERS and not fraction_found([w], self._own_words)]

    def form_schema(self, options: JsonObject | None, message: Utterance) -> JsonObject:
        """The schema of the model's answer, in which null is always possible."""
        if options is None:
            return {"anyOf": [self.answer_schema(message), {"type": "null"}]}
        return {"enum": [*options, None]}

    def answer_schema(self, message: Utterance) -> JsonObject:
        # A bound stops a model that repeats itself, but some grammars refuse a large one.
        bound = {"maxLength": 200} if len(message.text) < 150 else {}
        return {"type": "string", **bound}

    def inferred(self, message: Utterance) -> Json:
        """The value if the user gives none: one that an earlier tool had under the same name."""
        return message.facts.get(self.name)

    def ground(self, value: Json, message: Utterance) -> Json:
        """The value that the model wrote if it comes from the user's words, or else None."""
        value = _LEADING_PREPOSITION.sub("", value) if len(value.split()) < 5 else value
        words, content_words = words_of(value), self.content_words(value)
        # "I want to report a problem" has the tool's own words, and almost no others.
        is_request = (
            len(words) > 4 and len(content_words) < 2 and fraction_found(words, self._topic)
        )
        if not content_words or is_request:
            return None
        said = words_of(message.text)
        if message.refers_back:
            texts = [fact for fact in message.facts.values() if isinstance(fact, str)]
            said += words_of(" ".join([message.before, *texts]))
        initials = "".join(word[0] for word in words)
        shortened = len(words) > 1 and any(
            word.startswith(initials) and len(word) < 4 and word not in FILLERS for word in said
        )
        digits_match = all(word in said for word in words if word.isdigit())
        enough = 1 if len(content_words) < 3 else 0.6  # a longer text may be reworded a little
        sources = self.content_words(message.text) + (said if message.refers_back else [])
        copied = digits_match and fraction_found(content_words, sources) >= enough
        return value if copied or shortened else None

    def fits(self, value: Json) -> bool:
        return not violations(self.schema, value)


class NameField(Field):
    """A name is kept exactly as typed, since Jon may not be a typo for John."""

    def ground(self, value: Json, message: Utterance) -> Json:
        words, said = words_of(value), words_of(message.text)
        told = set(self.content_words(message.text))  # without "April" if it came as "April 2"
        opens_a_request = said[:1] == words[:1] and len(said) > 4 and self.name not in message.asked
        plain = len(words) <= 4 and not numbers_in(value) and not FILLERS & {*words[:1]}
        typed = set(words) <= set(said) and set() < set(self.content_words(value)) <= told
        if plain and typed and not opens_a_request:
            return value
        # The model may have copied the words around the name as well.
        inside = [noun for noun in _PROPER_NOUN.findall(message.text) if noun in value]
        return next((noun for noun in inside if set(words_of(noun)) & told), None)


class TaskField(Field):
    """A sub-agent's task. It gets the user's own words, and what was looked up before."""

    def options(self, message: Utterance) -> JsonObject:
        return {}

    def inferred(self, message: Utterance) -> str:
        context = f" ({message.earlier})" if message.refers_back and message.earlier else ""
        return message.text + context


class DateField(Field):
    def options(self, message: Utterance) -> JsonObject:
        return {phrase: day.isoformat() for phrase, day in self._days(message).items()}

    def _days(self, message: Utterance) -> dict[str, date]:
        anchor = None
        for value in (*message.known.values(), message.known.get(self.name)):
            with suppress(ValueError):
                anchor = date.fromisoformat(str(value)[:10])
        return find_dates(message.text, message.now.date(), anchor)


class MonthField(Field):
    def options(self, message: Utterance) -> JsonObject:
        months = _MONTH.findall(normalize(message.text))
        return {month: month.title() if month in MONTHS else month for month in months}


class TimeField(Field):
    def options(self, message: Utterance) -> JsonObject:
        return {
            phrase: self._written(clock, message) for phrase, clock in _times(self, message).items()
        }

    def _written(self, clock: time, message: Utterance) -> str:
        moment = datetime.combine(message.now, clock, message.now.tzinfo)
        forms = (f"{clock:%H:%M}", f"{clock:%H:%M:%S}", moment.isoformat()[11:])
        return next(filter(self.fits, forms), forms[0])


class DateTimeField(DateField):
    def options(self, message: Utterance) -> JsonObject:
        days: dict[str, date] = self._days(message)
        clocks = _times(self, message)
        if (days or clocks) and (before := message.known.get(self.name)):  # only a part may change
            moment = datetime.fromisoformat(before)
            days, clocks = days or {"": moment.date()}, clocks or {"": moment.time()}
        return {
            f"{on} {at}".strip(): datetime.combine(day, clock, message.now.tzinfo).isoformat()
            for on, day in days.items()
            for at, clock in clocks.items()
        }


class NumberField(Field):
    def options(self, message: Utterance) -> JsonObject:
        whole = self.schema.get("type") == "integer"
        numbers = [int(n) if n == int(n) else n for n in numbers_in(without_dates(message.text))]
        return {str(n): n for n in numbers if isinstance(n, int) or not whole}

    def form_schema(self, options: JsonObject | None, message: Utterance) -> JsonObject:
        return {"enum": [*(options or {}).values(), None]}


class CodeField(Field):
    """An id, an email address or a URL: the model chooses one, and cannot write its own."""

    @property
    def is_url(self) -> bool:
        return self.label.endswith("url") or self.schema.get("format") == "uri"

    def options(self, message: Utterance) -> JsonObject | None:
        if "email" in self.label or self.schema.get("format") == "email":
            return {found: found for found in _EMAIL.findall(message.text)}
        if self.is_url:
            return {found: found for found in URL.findall(message.text)}
        if "phone" in self.label:
            return {found: found for found in re.findall(r"\+?\(?\d[\d ()-]{5,}\d", message.text)}
        plain = without_dates(_EMAIL.sub("", message.text))
        codes = [code for code in _CODE.findall(message.text) if code.lower() in plain]
        if self.name not in message.asked:  # "2 of them" names no product
            codes = [code for code in codes if len(code) > 2]
        elif not codes and len(message.text.split()) == 1 and words_of(message.text)[:1] != ["no"]:
            codes = [message.text.strip(" .!?")] if set(words_of(message.text)) - FILLERS else []
        return {code: code for code in codes}


class ChoiceField(Field):
    """One of the values of an `enum`."""

    def options(self, message: Utterance) -> JsonObject:
        return {str(value): value for value in self.schema["enum"] if _is_mentioned(value, message)}


class BooleanField(Field):
    def options(self, message: Utterance) -> JsonObject:
        brought_up = message.asked[:1] == [self.name] or _is_mentioned(self.label, message)
        return {"yes": True, "no": False} if brought_up else {}


class CompoundField(Field):
    """A list or an object. Every value inside must be in the user's message."""

    def answer_schema(self, message: Utterance) -> JsonObject:
        return self.schema

    def ground(self, value: Json, message: Utterance) -> Json:
        return value if value and _all_said(value, message) else None


def fields_of(tool: ToolSchema) -> list[Field]:
    schema = inline_references(tool.parameters)
    fields = []
    for name, declared in schema.get("properties", {}).items():
        plain = _not_nullable(declared if isinstance(declared, dict) else {})
        kind = TaskField if list(schema["properties"]) == ["task"] else _kind(name, plain)
        fields.append(kind(tool, name, plain, name in schema.get("required", ())))
    return fields


def _kind(name: str, schema: JsonObject) -> type[Field]:
    kind, form, words = schema.get("type"), schema.get("format"), words_of(name)
    hint = f"{schema.get('description', '')} {schema.get('pattern', '')}"
    if "enum" in schema:
        return ChoiceField
    if kind == "boolean":
        return BooleanField
    if kind in ("integer", "number"):
        return NumberField
    if kind in ("array", "object"):
        return CompoundField
    if form == "date-time":
        return DateTimeField
    if form == "date" or "date" in words or "YYYY-MM-DD" in hint.upper():
        return DateField
    if words[-1:] == ["month"]:
        return MonthField
    if form == "time" or words[-1:] == ["time"] or "HH:MM" in hint.upper():
        return TimeField
    if form in ("email", "uri") or is_identifier(name) or {"email", "url"} & set(words[-1:]):
        return CodeField
    return NameField if words[-1:] == ["name"] else Field


def _not_nullable(schema: JsonObject) -> JsonObject:
    if isinstance(kinds := schema.get("type"), list):
        return schema | {"type": next((kind for kind in kinds if kind != "null"), "string")}
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    variants = [
        v for v in schema.get("anyOf", ()) if isinstance(v, dict) and v.get("type") != "null"
    ]
    return variants[0] | rest if variants else schema


def _times(field: Field, message: Utterance) -> dict[str, time]:
    bare = message.asked[:1] == [field.name] and len(message.text.split()) == 1
    return find_times(f"at {message.text}" if bare else message.text)


def _is_mentioned(value: Json, message: Utterance) -> bool:
    """Whether each word of the value is in the message, whatever its ending."""
    words = words_of(str(value))
    stems = {word[:4] for word in words_of(message.text)}
    return bool(words) and all(word[:4] in stems for word in set(words) - FILLERS or words)


def _all_said(value: Json, message: Utterance) -> bool:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return all(_all_said(part, message) for part in parts)
    if isinstance(value, str):
        days = find_dates(message.text, message.now.date()).values()
        return mentions(message.text, value) or value in map(date.isoformat, days)
    return value in (None, 0, 1) or value in numbers_in(message.text)
