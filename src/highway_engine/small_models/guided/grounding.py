"""Keeps the proposed arguments that come from the conversation, and drops the invented ones."""

import re
from functools import cached_property

from highway_engine.core.values import Json, JsonObject
from highway_engine.llm import Model, ToolSchema
from highway_engine.llm.schemas import object_of
from highway_engine.small_models.dates import find_dates, find_times, without_dates
from highway_engine.small_models.guided.language import Language
from highway_engine.small_models.guided.moments import reader_of_moment
from highway_engine.small_models.guided.prompts import FewShotPrompt, as_json, ask_for_json
from highway_engine.small_models.guided.proposal import parameters_of, required_of, without_null
from highway_engine.small_models.guided.results import outline
from highway_engine.small_models.guided.state import DialogueState
from highway_engine.small_models.words import (
    FILLERS,
    fraction_found,
    is_identifier,
    numbers_in,
    words_of,
)

_ACRONYM = re.compile("[A-Z]{2,5}")  # such as EUR, which the user may have spelt out
_PROSE = re.compile("[a-z ]+")  # such as "my order", which is no id
_PHONE_DIGITS = 9
_UNSAID = "not said"
_SHORT_TEXT = {"type": "string", "maxLength": 40}

SECOND_OPINION = FewShotPrompt(
    f"Answer from the message alone. If it neither says nor implies it, answer '{_UNSAID}'.",
    [
        (f"Message: {message}\nWanted: {wanted}", as_json({"answer": answer}))
        for message, wanted, answer in [
            ("I have a rash on my arm", "Which clinic (eyes, teeth, skin)", "skin"),
            ("Can I see a doctor?", "Which clinic (eyes, teeth, skin)", _UNSAID),
            ("I have to get to the museum by noon", "The place to start from", _UNSAID),
            ("Mi fa male un molare", "Which clinic (eyes, teeth, skin)", "teeth"),
            ("I never get any bars here", "Why (late bill, no signal)", "no signal"),
            ("tickets for me and both my kids", "How many tickets", "three"),
            ("I want to complain about contract 5521", "Why (late bill, no signal)", _UNSAID),
            ("what are Apple's shares worth", "The stock's symbol", "AAPL"),
            ("I'd like to rent a bike on Friday", "How many days", _UNSAID),
            ("send the parcel, it has to be there today!", "Speed (slow, usual, fast)", "fast"),
            ("please send this parcel to Leeds", "Speed (slow, usual, fast)", _UNSAID),
        ]
    ],
)


class Grounding:
    """Checks the calls of one reply. With `checks_text` off, any text passes."""

    def __init__(
        self, model: Model, state: DialogueState, language: Language, checks_text: bool
    ) -> None:
        self._model, self._state, self._checks_text = model, state, checks_text
        self._language, self._said = language, state.latest

    async def arguments(self, tool: ToolSchema, proposed: JsonObject) -> JsonObject:
        arguments = dict(self._state.collected_for(tool.name))
        required = required_of(tool)
        for name, declared in parameters_of(tool).items():
            value, schema = proposed.get(name), without_null(declared)
            is_default = value == schema.get("default") and name not in (*required, *arguments)
            if value in (None, "", []) or is_default:
                continue
            # Lacking a value, a model may use another's twice, as in a flight from Rome to Rome.
            is_twin = isinstance(value, str) and [*proposed.values()].count(value) > 1
            if is_twin and not (reader_of_moment(schema, value) or is_identifier(name)):
                value = value if await self._is_implied(name, schema, value) else None
            else:
                value = await self._grounded(tool, name, schema, value)
            if value is not None:
                arguments[name] = value
        return arguments | self._from_row(tool, arguments)

    async def english(self) -> str:
        """The user's latest words, translated at the first need."""
        self._said = await self._language.in_english(self._state.latest)
        return self._said

    async def _grounded(self, tool: ToolSchema, name: str, schema: JsonObject, value: Json) -> Json:
        state = self._state
        if read := reader_of_moment(schema, value):
            is_listed = name not in state.waiting and any(r.get(name) == value for r in state.rows)
            return read(await self.english(), state, name, value) or (value if is_listed else None)
        if isinstance(value, list) and words_of(name)[-1:] == ["ids"]:
            return [id for id in value if self._is_found(tool, "id", {}, id)] or None
        if value == schema.get("const") or self._is_found(tool, name, schema, value):
            return value
        if isinstance(value, str) and is_identifier(name) and not _ACRONYM.fullmatch(value):
            return None
        await self.english()
        if self._is_found(tool, name, schema, value):
            return value
        is_vague = isinstance(value, str) and not ("enum" in schema or _content_words(value, tool))
        is_numeric_id = isinstance(value, int) and words_of(name)[-1:] == ["id"]
        if is_vague or is_numeric_id or not _content_words(self._said, tool):
            return None
        return value if await self._is_implied(name, schema, value) else None

    def _is_found(self, tool: ToolSchema, name: str, schema: JsonObject, value: Json) -> bool:
        state = self._state
        if any(each.get(name) == value for each in (*state.earlier_arguments(), *state.rows)):
            return True
        if isinstance(value, list | dict):
            parts = [*value.values()] if isinstance(value, dict) else value
            return 2 * sum(self._is_found(tool, "", {}, part) for part in parts) >= len(parts) > 0
        if isinstance(value, bool):
            return True
        # What was said before the question did not answer it.
        typed = [state.latest, self._said, *([] if name in state.missing else state.user_texts)]
        if not isinstance(value, str):
            is_known_id = is_identifier(name) and value in self._ids_in_results
            return is_known_id or any(value in numbers_in(without_dates(text)) for text in typed)
        if "enum" in schema:
            was_used = any(value in each.values() for each in state.earlier_arguments())
            return was_used or fraction_found(words_of(value), words_of(self._said)) == 1
        if not self._checks_text:
            return True
        if name in state.missing and words_of(value) == words_of(state.latest):
            return value.isupper() or not FILLERS.issuperset(words_of(value))  # "IT", but not "it"
        known = words_of(" ".join(typed)) + self._words_in_results
        if "://" in value:  # the instructions may give the form of an address
            known += words_of(state.messages[0].content)
        if is_identifier(name):
            return _is_quoted(value, known) and (
                name in state.missing or not _PROSE.fullmatch(value)
            )
        words = _content_words(value, tool)
        return fraction_found(words, known) >= (1 if len(words) < 3 else 0.5)  # prose is reworded

    @cached_property
    def _words_in_results(self) -> list[str]:
        return words_of(" ".join(map(outline, self._state.results)))

    @cached_property
    def _ids_in_results(self) -> list[Json]:
        records = [each for each in self._state.results if isinstance(each, dict)]
        fields = (field for record in records + self._state.rows for field in record.items())
        return [value for name, value in fields if is_identifier(name)]

    async def _is_implied(self, name: str, schema: JsonObject, value: Json) -> bool:
        """Asked about one value alone, a model tells what is implied from what it made up."""
        wanted = schema.get("description") or " ".join(words_of(name))
        if options := schema.get("enum"):
            wanted += f" ({', '.join(map(str, options))})"
        question = SECOND_OPINION.messages(f"Message: {self._state.latest}\nWanted: {wanted}")
        # It words a number or a list in its own way, such as "60%" for 0.6.
        must_match = bool(options) or isinstance(value, str)
        shape = {"enum": [*(options or [value]), _UNSAID]} if must_match else _SHORT_TEXT
        answer = (await ask_for_json(self._model, question, object_of({"answer": shape})))["answer"]
        return bool(answer == value if must_match else answer != _UNSAID)

    def _from_row(self, tool: ToolSchema, arguments: JsonObject) -> JsonObject:
        """The required arguments that the row has whose id is among them, such as its price."""
        ids = {name: value for name, value in arguments.items() if is_identifier(name)}
        row = next((row for row in self._state.rows if ids and ids.items() <= row.items()), {})
        return {
            name: row[name]
            for name in required_of(tool)
            if name in row and not self._is_wanted(name, arguments.get(name), row[name])
        }

    def _is_wanted(self, name: str, value: Json, listed: Json) -> bool:
        """Whether the user has asked for it in place of the row's, as for a booking's new date."""
        state, texts = self._state, [self._state.latest, self._said]
        if value is None or set(words_of(str(value))) < set(words_of(str(listed))):
            return False  # such as a part of the row's name
        if state.waiting.get(name) == value:
            return all(row.get(name) != value for row in state.rows)
        if not isinstance(value, str):
            return any(value in numbers_in(without_dates(text)) for text in texts)
        if reader_of_moment({}, value[:10]):
            return bool(find_dates(self._said, state.now.date()) or find_times(self._said))
        return _is_quoted(value, words_of(" ".join(texts)))


def _is_quoted(code: str, words: list[str]) -> bool:
    """Whatever its case and punctuation. A phone number may have gained its country's code."""
    own = words_of(code)
    if code.startswith("+") and len(digits := "".join(own)) > _PHONE_DIGITS:
        return digits[-_PHONE_DIGITS:] in "".join(words)
    return f" {' '.join(own)} " in f" {' '.join(words)} "


def _content_words(text: str, tool: ToolSchema) -> list[str]:
    """The words that could be a value: not "something", nor the tool's own "a flight"."""
    own = words_of(f"{tool.name} {tool.description}")
    return [w for w in words_of(text) if w not in FILLERS and not fraction_found([w], own)]
