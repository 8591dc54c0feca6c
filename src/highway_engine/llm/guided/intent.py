"""Leads the model from a message to a tool and its values, one easy question at a time.

Where the conversation stands decides which question the model gets, and so does a row's label in
the message. An answer holds if the model can then find something in the message for that tool; if
not, it is asked the next question.
"""

from collections.abc import Sequence

from highway_engine.llm.guided.choice import choose_tool, finders_for
from highway_engine.llm.guided.fields import fields_of
from highway_engine.llm.guided.reading import Reading, offer_for, read
from highway_engine.llm.guided.responses import (
    GO_AHEAD,
    WHAT_INSTEAD,
    Response,
    asking_for,
    response_to_offer,
    response_to_question,
)
from highway_engine.llm.guided.rows import labels_in, rows_in, values_from
from highway_engine.llm.guided.situation import Outcome, Situation
from highway_engine.llm.messages import ToolSchema
from highway_engine.llm.request import Ask


async def understand(ask: Ask, tools: Sequence[ToolSchema], situation: Situation) -> Reading | None:
    """The reading to act on, or None if the message calls for no tool."""
    return await _Interview(ask, tools, situation).hold()


class _Interview:
    def __init__(self, ask: Ask, tools: Sequence[ToolSchema], situation: Situation) -> None:
        self._ask, self._tools, self._situation = ask, tools, situation
        self._said, self._draft = situation.said, situation.draft
        self._readings: dict[str, Reading] = {}

    async def hold(self) -> Reading | None:
        situation, draft = self._situation, self._draft
        in_view = next((tool for tool in self._tools if draft and tool.name == draft.tool), None)
        if not (draft and in_view):
            return await self._request()
        if situation.was_cut_off("superseded"):
            return await self._after_question(GO_AHEAD, in_view)
        if situation.was_cut_off("rejected"):
            return await self._after_question(WHAT_INSTEAD, in_view)
        if (offer := situation.latest_success) and (takers := self._takers()):
            return await self._after_offer(offer, takers)
        if draft.missing:
            return await self._after_question(asking_for(draft.missing), in_view)
        return await self._after_call(in_view)

    async def _after_question(self, question: str, tool: ToolSchema) -> Reading | None:
        response = await response_to_question(self._ask, question, self._said)
        if response is Response.CONFIRMATION:  # it is proposed again: only a decision approves
            return await self._read(tool)
        related = [tool, *self._searches_behind(tool)]
        is_about_it = response in (Response.ANSWER, Response.CORRECTION)
        if is_about_it and (amended := await self._first_changed(related)):
            return amended
        request = await self._request()
        if request is None or request.changes:
            return request
        if request.tool in related and (amended := await self._first_changed(related)):
            return amended
        return None if response is Response.END else request

    async def _after_offer(self, offer: Outcome, takers: list[ToolSchema]) -> Reading | None:
        searches = self._searches_behind(takers[0])
        response = await response_to_offer(self._ask, self._said)
        request = None
        names_row = labels_in(self._said, rows_in(offer.result))
        if response is Response.REQUEST:
            # "The cheapest" sounds like a request too, so only new values make it one.
            if names_row:
                request = await self._first_changed(searches)
            else:
                request = await self._request_beside(searches)
            if request and request.changes:
                return request
            response = await response_to_offer(self._ask, self._said, about_list=True)

        selection = None
        if response is Response.SELECTION:
            taker = await self._choose(takers) if len(takers) > 1 else None
            if (selection := await self._read(taker or takers[0])).changes:
                return selection
        if response is not Response.END and (amended := await self._first_changed(searches)):
            return amended
        if request is None and selection is None and not names_row:  # it may end on another topic
            return other if (other := await self._request()) and other.changes else None
        return request if request and request.tool not in searches else selection

    async def _after_call(self, tool: ToolSchema) -> Reading | None:
        request = await self._request()
        if request and request.tool is tool and not request.changes:  # it may only echo the past
            other = await self._request([each for each in self._tools if each is not tool])
            if other and other.changes:
                return other
            set_aside = [each for each in self._tools if self._situation.is_unfinished(each.name)]
            return await self._first_changed(set_aside) or request
        return request

    async def _request_beside(self, searches: list[ToolSchema]) -> Reading | None:
        """Told that a search has just run, a small model tires of it. So it is asked twice."""
        request = await self._request()
        if request and request.tool not in searches:
            afresh = await choose_tool(self._ask, self._tools, self._said)
            if afresh and afresh in searches:
                return await self._first_changed([afresh]) or request
        return request

    async def _request(self, among: Sequence[ToolSchema] | None = None) -> Reading | None:
        """The message as a request. A tool that needs a row gives way to the search for one."""
        if (tool := await self._choose(among)) is None:
            return None
        reading = await self._read(tool)
        if not (finders := finders_for(reading.unidentified, self._tools)):
            return reading
        finder = await self._choose(finders) if len(finders) > 1 else None
        search = await self._read(finder or finders[0])
        return reading if tool in self._takers() and not search.changes else search

    async def _first_changed(self, tools: list[ToolSchema]) -> Reading | None:
        for tool in tools:
            if (reading := await self._read(tool)).changes:
                return reading
        return None

    async def _choose(self, among: Sequence[ToolSchema] | None) -> ToolSchema | None:
        return await choose_tool(self._ask, self._tools, self._said, self._draft, among)

    async def _read(self, tool: ToolSchema) -> Reading:
        if tool.name not in self._readings:
            self._readings[tool.name] = await read(self._ask, tool, self._situation)
        return self._readings[tool.name]

    def _takers(self) -> list[ToolSchema]:
        """The tools that act on a row of the list from which the user has yet to choose."""
        situation, draft = self._situation, self._draft
        if not (draft and (offer := situation.latest_success)):
            return []
        takers = [tool for tool in self._tools if offer_for(tool, situation) is offer]
        if not (takers and draft.missing):
            return takers
        row = rows_in(offer.result)[0]
        return [
            tool
            for tool in takers
            if tool.name == draft.tool and values_from(row, fields_of(tool)).keys() & draft.missing
        ]

    def _searches_behind(self, taker: ToolSchema) -> list[ToolSchema]:
        offer = offer_for(taker, self._situation)
        return [tool for tool in self._tools if offer and tool.name == offer.call.name]
