"""Works out which tool a message is for.

The model's choice is weighed against what it can then read out of the message: a tool to which
the message adds nothing gives way to one to which it does.
"""

import re
from collections.abc import Sequence

from highway_engine.llm.dates import without_dates
from highway_engine.llm.grounding import is_identifier
from highway_engine.llm.guided.choice import choose_tool
from highway_engine.llm.guided.fields import PROPER_NOUN, Field, NameField, fields_of
from highway_engine.llm.guided.reading import Reading, offer_for, read
from highway_engine.llm.guided.rows import SELECTION
from highway_engine.llm.guided.situation import Situation
from highway_engine.llm.messages import ToolSchema
from highway_engine.llm.request import Ask
from highway_engine.llm.schemas import compact
from highway_engine.llm.words import FILLERS, share_found, words_of

_LOOK_UP_VERBS = {"search", "find", "list", "browse", "lookup", "available", "availability"}
_QUESTION = re.compile(
    r"(?:^|[,.!] )(?:how|what|which|when|where|who|why|is|are|does|do)\b(?! about)[^.!]*\?", re.I
)
_YES = re.compile(r"(?:yes|yeah|yep|confirm|approve|go ahead|do it)\b(?!.*\bthank)", re.I)
_NO = re.compile(r"no thank|\b(?:too|don'?t|none|neither)\b", re.I)


async def understand(ask: Ask, tools: Sequence[ToolSchema], situation: Situation) -> Reading | None:
    """The reading to act on, or None if the message calls for no tool."""
    return await _Intent(ask, tools, situation).find()


class _Intent:
    def __init__(self, ask: Ask, tools: Sequence[ToolSchema], situation: Situation) -> None:
        self._ask, self._tools, self._situation = ask, tools, situation
        self._said = situation.said
        self._is_question = bool(_QUESTION.search(situation.said))
        self._readings: dict[str, Reading] = {}

    async def find(self) -> Reading | None:
        draft = self._situation.draft
        current = next((tool for tool in self._tools if draft and tool.name == draft.tool), None)
        waiting = bool(draft and draft.missing)
        if current and waiting and self._only_answers(answer := await self._read(current)):
            return answer

        before = (self._situation.last_request, current.name) if current else None
        tool = await choose_tool(self._ask, self._tools, self._said, before)
        if picked := await self._picked_row(instead_of=tool):
            return picked
        chosen = tool and await self._read_or_look_up(tool)
        if chosen and chosen.changes:
            return chosen
        if chosen and not chosen.lacking and (tool is not current or _YES.match(self._said)):
            return chosen
        if self._is_question and SELECTION.search(self._said) and self._takers():
            return None  # a question about what is on offer
        if current and not self._is_question:
            amended = await self._amendment(current, loosely=waiting or tool is not None)
            if amended:
                return amended
        if current and tool is current and not waiting:  # perhaps the model only echoed `before`
            tool = await choose_tool(self._ask, self._tools, self._said)
            chosen = tool and await self._read_or_look_up(tool)
        return chosen or await self._second_look()

    async def _read(self, tool: ToolSchema) -> Reading:
        if tool.name not in self._readings:
            self._readings[tool.name] = await read(self._ask, tool, self._situation)
        return self._readings[tool.name]

    def _only_answers(self, reading: Reading) -> bool:
        """Whether the values are about all that the message says, as in "Lisbon, please"."""
        explained = FILLERS | set(words_of(compact(reading.given)))
        rest = [word for word in words_of(without_dates(self._said)) if word not in explained]
        return bool(reading.changes) and len(rest) <= 1 and not self._is_question

    def _takers(self) -> list[ToolSchema]:
        return [tool for tool in self._tools if offer_for(tool, self._situation)]

    async def _picked_row(self, instead_of: ToolSchema | None) -> Reading | None:
        """The reading in which the message chooses one of the things on offer."""
        takers = self._takers()
        if not takers or instead_of in takers or self._is_question or _NO.search(self._said):
            return None
        taker = takers[0]
        if len(takers) > 1:
            taker = await choose_tool(self._ask, takers, self._said, may_chat=False) or taker
        picked = await self._read(taker)
        if not (picked.from_row and picked.from_row[0] in picked.given):
            return None
        if instead_of:  # "the cheapest flight to Rome" is a new search
            offer = offer_for(taker, self._situation)
            shown = words_of(compact(offer and offer.result))
            for value in (await self._read(instead_of)).changes.values():
                own = [w for w in words_of(SELECTION.sub("", str(value))) if w not in FILLERS]
                if isinstance(value, str) and own and share_found(own, shown) < 1:
                    return None
        return picked

    async def _amendment(self, current: ToolSchema, *, loosely: bool) -> Reading | None:
        """The message as a change to the tool in view, or to the search that led to it."""
        offer = offer_for(current, self._situation)
        sources = [tool for tool in self._tools if offer and tool.name == offer.call.name]
        for tool in (current, *sources):
            if loosely or self._has_exact_values():
                reading = await self._read(tool)
                if reading.changes and (loosely or _is_convincing(reading)):
                    return reading
        return None

    async def _second_look(self) -> Reading | None:
        """The model took it for small talk. But small talk seldom fills a form."""
        if not self._has_exact_values():
            return None
        tool = await choose_tool(self._ask, self._tools, self._said, may_chat=False)
        if tool is None:
            return None
        reading = await self._read_or_look_up(tool)
        # A name is thinner evidence, but enough to ask a question on.
        names = set(PROPER_NOUN.findall(self._said)) & set(map(str, reading.changes.values()))
        worth_asking = names and reading.lacking and not self._is_question
        return reading if worth_asking or _is_convincing(reading) else None

    def _has_exact_values(self) -> bool:
        """A digit, a date, or a name in the middle of a sentence."""
        plain = " ".join(self._said.lower().split())
        return without_dates(plain) != plain or bool(re.search(r"\d|[a-z] [A-Z][a-z]", self._said))

    async def _read_or_look_up(self, tool: ToolSchema) -> Reading:
        """A tool that needs the id of something not yet found gives way to the search for it."""
        reading = await self._read(tool)
        finders = (
            finder
            for field in reading.lacking
            for finder in self._tools
            if is_identifier(field.name) and _finds(finder, field)
        )
        if (finder := next(finders, None)) is None:
            return reading
        search, latest = await self._read(finder), self._situation.outcomes[:1]
        just_shown = reading.from_row and (latest[0].call.name == finder.name or latest[0].failed)
        return reading if just_shown and not search.changes else search


def _is_convincing(reading: Reading) -> bool:
    """Free text can be found in any sentence. A date, a code or two values at once cannot."""
    changed = [field for field in reading.fields if field.name in reading.changes]
    return len(changed) > 1 or any(type(field) not in (Field, NameField) for field in changed)


def _finds(tool: ToolSchema, field: Field) -> bool:
    """Whether a tool, by its name, lists the things that an id names: flights for `flight_id`."""
    thing = words_of(field.name)[:-1]
    return (
        bool(_LOOK_UP_VERBS.intersection(words_of(tool.name)))
        and share_found(thing, words_of(f"{tool.name} {tool.description}")) == 1
        and all(other.name != field.name for other in fields_of(tool))
    )
