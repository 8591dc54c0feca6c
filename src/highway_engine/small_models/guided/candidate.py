"""Works out the call that a message would make, supposing that it is meant for a given tool."""

import msgspec
from msgspec.structs import replace

from highway_engine.core.values import JsonObject
from highway_engine.llm import Model, ToolSchema
from highway_engine.llm.schemas import compact
from highway_engine.small_models.guided.fields import (
    CodeField,
    Field,
    TaskField,
    Utterance,
    fields_of,
)
from highway_engine.small_models.guided.form import fill
from highway_engine.small_models.guided.rows import pick_row, rows_in, values_from
from highway_engine.small_models.guided.state import DialogueState, FinishedCall
from highway_engine.small_models.words import is_identifier


class CandidateCall(msgspec.Struct):
    tool: ToolSchema
    fields: list[Field]
    known: JsonObject
    """The arguments from earlier in the conversation."""
    given: JsonObject
    """The arguments from this message."""
    from_row: list[str]
    """The parameters that choosing a row of a result fills."""

    @property
    def changes(self) -> JsonObject:
        return {name: value for name, value in self.given.items() if self.known.get(name) != value}

    @property
    def missing(self) -> list[Field]:
        have = self.known | self.given
        return [field for field in self.fields if field.required and field.name not in have]

    @property
    def unidentified(self) -> list[Field]:
        """The required parameters that are empty or vague, such as "a phone" in place of an id."""
        have, missing = self.known | self.given, self.missing
        return missing + [
            field
            for field in self.fields
            if field.required and field not in missing and field.name not in self.from_row
            if type(field) is Field and not any(map(str.isdigit, str(have[field.name])))
        ]


def listing_for(tool: ToolSchema, state: DialogueState) -> FinishedCall | None:
    """The latest result that lists things which this tool acts on."""
    fields = fields_of(tool)
    for finished in state.finished_calls:
        rows = rows_in(finished.result)
        if rows and finished.call.name != tool.name and values_from(rows[0], fields):
            return finished
    return None


async def candidate_for(model: Model, tool: ToolSchema, state: DialogueState) -> CandidateCall:
    fields, text = fields_of(tool), state.user_text
    listing = listing_for(tool, state)
    known, asked, continues = _so_far(tool, state, listing)

    given: JsonObject = {}
    from_row: list[str] = []
    to_fill = fields
    if listing:
        rows = rows_in(listing.result)
        from_row = sorted(values_from(rows[0], fields), key=is_identifier, reverse=True)
        # An id that the user types is accepted only if no other value of its row is needed.
        typed = [field for field in fields if isinstance(field, CodeField) and len(from_row) == 1]
        to_fill = [field for field in fields if field.name not in from_row or field in typed]
        row = await pick_row(model, rows, text)
        if row := row or await pick_row(model, rows, state.previous_user_text):  # "I'll take it"
            given = values_from(row, fields)
            to_fill = [field for field in fields if field.name not in from_row]
        elif len(rows) == 1:
            known, continues = values_from(rows[0], fields) | known, True

    facts = state.facts(besides=tool.name)
    message = Utterance(
        text, state.now, known, asked, facts, state.previous_user_text, state.grounding
    )
    given |= await fill(model, to_fill, message)
    if from_row and from_row[0] in given and listing:
        # If "a monitor until Friday" led to the list, its date applies to the chosen row too.
        rest = [f for f in to_fill if f.required and f.name not in known | given and not f.is_text]
        known = await fill(model, rest, replace(message, text=listing.request, asked=[])) | known
    known = known if given or continues else {}
    # When a tool is used again, only ids and tasks carry over from other tools.
    first_use = state.draft_of(tool.name) is None
    inferred = {
        field.name: value
        for field in fields
        if field.required and field.name not in from_row + asked
        if first_use or isinstance(field, CodeField | TaskField)
        if (value := field.inferred(message)) is not None and field.fits(value)
    }
    return CandidateCall(tool, fields, inferred | known, given, from_row)


def _so_far(
    tool: ToolSchema, state: DialogueState, listing: FinishedCall | None
) -> tuple[JsonObject, list[str], bool]:
    """The arguments so far, those asked for, and whether to keep them if the message adds none.

    After a finished call, "make it Friday" amends it, but "another one" starts a new one.
    """
    draft, finished = state.draft_of(tool.name), state.last_call_of(tool.name)
    if draft is None:
        return {}, [], True
    if draft.missing or finished is None:
        return draft.arguments, draft.missing if draft is state.draft else [], True
    if listing and state.finished_calls.index(listing) < state.finished_calls.index(finished):
        return {}, [], True
    if not finished.failed:
        return draft.arguments, [], False
    error = compact(finished.result)
    blamed = [name for name, value in draft.arguments.items() if f"'{value}'" in error]
    kept = {name: value for name, value in draft.arguments.items() if name not in blamed}
    return kept, blamed, not any(f'"{code}"' in error for code in ("rejected", "cancelled"))
