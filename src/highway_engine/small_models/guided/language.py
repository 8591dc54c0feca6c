"""Guidance checks and writes English, so the model translates for a user who writes otherwise."""

import re

from highway_engine.llm import Model
from highway_engine.llm.schemas import object_of
from highway_engine.small_models.guided.prompts import FewShotPrompt, as_json, ask_for_json

ENGLISH = "English"

# Common in English, and rare in other languages.
_ENGLISH = frozenset(
    str.split(
        "the to my from is for you your want need please what and it of at that this one with "
        "can could would have how thanks thank hello hi hey yes some any where when book "
        "if after day next today tomorrow there about anything out"
    )
)
# One of these says little about a long sentence, since Dutch has it too.
_ALSO_FOREIGN = frozenset({"is", "of", "want"})
_SHORT_SENTENCE = 7
_NOT_LATIN = re.compile(r"[^\W\d\x00-\u036f\u1e00-\u1eff]")
_TEXT = object_of({"english": {"type": "string"}})
_LANGUAGE = object_of({"language": {"type": "string", "maxLength": 30}})

INTO_ENGLISH = FewShotPrompt(
    "Translate the message into English. Keep names and codes as they are.",
    [
        (text, as_json({"english": english}))
        for text, english in [
            ("Necesito un taxi pasado mañana", "I need a taxi the day after tomorrow"),
            ("am 3. Mai um halb acht, bitte", "on May 3 at 7:30, please"),
            ("quinta-feira", "Thursday"),
            ("Nicht morgen, sondern übermorgen", "Not tomorrow, but the day after tomorrow"),
        ]
    ],
)
WHICH_LANGUAGE = FewShotPrompt(
    "Name the language of the message.",
    [
        (text, as_json({"language": language}))
        for text, language in [("Un taxi per Siena", "Italian"), ("taxi Nice Lyon", "English")]
    ],
)
FROM_ENGLISH = FewShotPrompt(
    "Translate the text. Keep names, numbers and codes as they are. Write only the translation.",
    [("Your code is X4T9. Anything else?\n(into Dutch)", "Uw code is X4T9. Nog iets anders?")],
)


class Language:
    """The user's, which is that of their latest sentence. A name or a code says nothing of it."""

    def __init__(self, model: Model, texts: list[str]) -> None:
        self._model = model
        self._sentence = next(filter(_is_sentence, reversed(texts)), "")
        words = re.findall(r"\w+", self._sentence.lower())
        common = _ENGLISH.intersection(words)
        is_chance = len(words) > _SHORT_SENTENCE and len(common) == 1 and common <= _ALSO_FOREIGN
        is_plain = not words or (common and not is_chance)
        self._name = ENGLISH if is_plain else ""
        self._translations: dict[str, str] = {}

    async def name(self) -> str:
        if not self._name:
            question = WHICH_LANGUAGE.messages(self._sentence)
            name = (await ask_for_json(self._model, question, _LANGUAGE))["language"].strip()
            self._name = name if name and "english" not in name.lower() else ENGLISH
        return self._name

    async def in_english(self, text: str) -> str:
        if await self.name() != ENGLISH and text not in self._translations:
            answer = await ask_for_json(self._model, INTO_ENGLISH.messages(text), _TEXT)
            self._translations[text] = answer["english"]
        return self._translations.get(text, text)


def _is_sentence(text: str) -> bool:
    """Chinese, Japanese and Thai have no spaces between their words."""
    return len(text.split()) > 2 or len(_NOT_LATIN.findall(text)) > 3
