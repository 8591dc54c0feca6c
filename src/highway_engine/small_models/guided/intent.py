"""Leads the model from a message to a tool and its values, one easy question at a time.

The state of the conversation decides which question the model gets, and so does a row's label in
the message. Its answer is accepted if the message then has a new value for that tool. If not, it
is asked the next question.
"""

from collections.abc import Sequence

from highway_engine.llm import Model, ToolSchema
from highway_engine.small_models.guided import acts
from highway_engine.small_models.guided.acts import DialogueAct
from highway_engine.small_models.guided.candidate import CandidateCall, candidate_for, listing_for
from highway_engine.small_models.guided.choice import choose_tool, search_tools_for
from highway_engine.small_models.guided.fields import fields_of
from highway_engine.small_models.guided.rows import labels_in, rows_in, values_from
from highway_engine.small_models.guided.state import DialogueState, FinishedCall


async def infer_call(
    model: Model, tools: Sequence[ToolSchema], state: DialogueState
) -> CandidateCall | None:
    """The call that the message asks for, or None if it needs no tool."""
    return await _IntentResolver(model, tools, state).resolve()


class _IntentResolver:
    def __init__(self, model: Model, tools: Sequence[ToolSchema], state: DialogueState) -> None:
        self._model, self._tools, self._state = model, tools, state
        self._text, self._draft = state.user_text, state.draft
        self._candidates: dict[str, CandidateCall] = {}

    async def resolve(self) -> CandidateCall | None:
        state, draft = self._state, self._draft
        current = next((tool for tool in self._tools if draft and tool.name == draft.tool), None)
        if not (draft and current):
            return await self._new_request()
        way_back = next((tool for tool in self._tools if tool.hands_back), None)
        if way_back and await acts.gives_up(self._model, current.description, self._text):
            return CandidateCall(way_back, [], {}, {}, [])
        if state.last_call_failed_with("superseded"):
            return await self._after_question(acts.GO_AHEAD, current)
        if state.last_call_failed_with("rejected"):
            return await self._after_question(acts.WHAT_INSTEAD, current)
        if (listing := state.latest_success) and (row_tools := self._row_tools()):
            return await self._after_listing(listing, row_tools)
        if draft.missing:
            return await self._after_question(acts.asking_for(draft.missing), current)
        return await self._after_call(current)

    async def _after_question(self, question: str, tool: ToolSchema) -> CandidateCall | None:
        act = await acts.act_after_question(self._model, question, self._text)
        if act is DialogueAct.CONFIRMATION:  # propose it again: typing is no approval
            return await self._candidate(tool)
        related = [tool, *self._searches_for(tool)]
        is_about_it = act in (DialogueAct.ANSWER, DialogueAct.CORRECTION)
        if is_about_it and (amended := await self._first_changed(related)):
            return amended
        request = await self._new_request()
        if request is None or request.changes:
            return request
        if request.tool in related and (amended := await self._first_changed(related)):
            return amended
        return None if act is DialogueAct.END else request

    async def _after_listing(
        self, listing: FinishedCall, row_tools: list[ToolSchema]
    ) -> CandidateCall | None:
        searches = self._searches_for(row_tools[0])
        act = await acts.act_after_listing(self._model, self._text)
        request = None
        names_row = labels_in(self._text, rows_in(listing.result))
        if act is DialogueAct.REQUEST:
            # "The cheapest" sounds like a request too, so only new values make it one.
            if names_row:
                request = await self._first_changed(searches)
            else:
                request = await self._request_after_search(searches)
            if request and request.changes:
                return request
            act = await acts.act_after_listing(self._model, self._text, about_list=True)

        selection = None
        if act is DialogueAct.SELECTION:
            row_tool = await self._choose(row_tools) if len(row_tools) > 1 else None
            if (selection := await self._candidate(row_tool or row_tools[0])).changes:
                return selection
        if act is not DialogueAct.END and (amended := await self._first_changed(searches)):
            return amended
        if request is None and selection is None and not names_row:  # it may be a new topic
            return other if (other := await self._new_request()) and other.changes else None
        return request if request and request.tool not in searches else selection

    async def _after_call(self, tool: ToolSchema) -> CandidateCall | None:
        request = await self._new_request()
        if request and request.tool is tool and not request.changes:  # it may just be a repeat
            other = await self._new_request([each for each in self._tools if each is not tool])
            if other and other.changes:
                return other
            unfinished = [each for each in self._tools if self._state.is_unfinished(each.name)]
            return await self._first_changed(unfinished) or request
        return request

    async def _request_after_search(self, searches: list[ToolSchema]) -> CandidateCall | None:
        """A small model avoids a tool that it is told was just used, so ask without that too."""
        request = await self._new_request()
        if request and request.tool not in searches:
            without_context = await choose_tool(self._model, self._tools, self._text)
            if without_context and without_context in searches:
                return await self._first_changed([without_context]) or request
        return request

    async def _new_request(self, among: Sequence[ToolSchema] | None = None) -> CandidateCall | None:
        """The message as a new request. If its tool lacks a row, the search for one comes first."""
        if (tool := await self._choose(among)) is None:
            return None
        candidate = await self._candidate(tool)
        if not (search_tools := search_tools_for(candidate.unidentified, self._tools)):
            return candidate
        search_tool = await self._choose(search_tools) if len(search_tools) > 1 else None
        search = await self._candidate(search_tool or search_tools[0])
        return candidate if tool in self._row_tools() and not search.changes else search

    async def _first_changed(self, tools: list[ToolSchema]) -> CandidateCall | None:
        for tool in tools:
            if (candidate := await self._candidate(tool)).changes:
                return candidate
        return None

    async def _choose(self, among: Sequence[ToolSchema] | None) -> ToolSchema | None:
        return await choose_tool(self._model, self._tools, self._text, self._draft, among)

    async def _candidate(self, tool: ToolSchema) -> CandidateCall:
        if tool.name not in self._candidates:
            self._candidates[tool.name] = await candidate_for(self._model, tool, self._state)
        return self._candidates[tool.name]

    def _row_tools(self) -> list[ToolSchema]:
        """The tools that act on a row of the list from which the user has yet to choose."""
        state, draft = self._state, self._draft
        if not (draft and (listing := state.latest_success)):
            return []
        row_tools = [tool for tool in self._tools if listing_for(tool, state) is listing]
        if not (row_tools and draft.missing):
            return row_tools
        row = rows_in(listing.result)[0]
        return [
            tool
            for tool in row_tools
            if tool.name == draft.tool and values_from(row, fields_of(tool)).keys() & draft.missing
        ]

    def _searches_for(self, row_tool: ToolSchema) -> list[ToolSchema]:
        listing = listing_for(row_tool, self._state)
        return [tool for tool in self._tools if listing and tool.name == listing.call.name]
