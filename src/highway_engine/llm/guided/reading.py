"""Reads a message as if it were meant for one tool, with all that is known for that tool."""

import msgspec
from msgspec.structs import replace

from highway_engine.core.values import JsonObject
from highway_engine.llm.grounding import is_identifier
from highway_engine.llm.guided.fields import CodeField, Field, Heard, TaskField, fields_of
from highway_engine.llm.guided.form import fill
from highway_engine.llm.guided.rows import pick_row, rows_in, values_from
from highway_engine.llm.guided.situation import Outcome, Situation
from highway_engine.llm.messages import ToolSchema
from highway_engine.llm.request import Ask
from highway_engine.llm.schemas import compact


class Reading(msgspec.Struct):
    tool: ToolSchema
    fields: list[Field]
    known: JsonObject
    """From earlier in the conversation."""
    given: JsonObject
    """From this message."""
    from_row: list[str]
    """The parameters that choosing a row of a result fills."""

    @property
    def changes(self) -> JsonObject:
        return {name: value for name, value in self.given.items() if self.known.get(name) != value}

    @property
    def lacking(self) -> list[Field]:
        have = self.known | self.given
        return [field for field in self.fields if field.required and field.name not in have]

    @property
    def unidentified(self) -> list[Field]:
        """The required parameters that hold neither a row's value nor a code, as "a phone" is."""
        have, lacking = self.known | self.given, self.lacking
        return lacking + [
            field
            for field in self.fields
            if field.required and field not in lacking and field.name not in self.from_row
            if type(field) is Field and not any(map(str.isdigit, str(have[field.name])))
        ]


def offer_for(tool: ToolSchema, situation: Situation) -> Outcome | None:
    """The latest result that lists things which this tool acts on."""
    fields = fields_of(tool)
    for outcome in situation.outcomes:
        rows = rows_in(outcome.result)
        if rows and outcome.call.name != tool.name and values_from(rows[0], fields):
            return outcome
    return None


async def read(ask: Ask, tool: ToolSchema, situation: Situation) -> Reading:
    fields, text = fields_of(tool), situation.said
    offer = offer_for(tool, situation)
    known, asked, goes_on = _so_far(tool, situation, offer)

    given: JsonObject = {}
    from_row: list[str] = []
    to_fill = fields
    if offer:
        rows = rows_in(offer.result)
        from_row = sorted(values_from(rows[0], fields), key=is_identifier, reverse=True)
        # An id from elsewhere will do only if no other value of its row is needed.
        typed = [field for field in fields if isinstance(field, CodeField) and len(from_row) == 1]
        to_fill = [field for field in fields if field.name not in from_row or field in typed]
        row = await pick_row(ask, rows, text)
        if row := row or await pick_row(ask, rows, situation.said_before):  # "I'll take it"
            given = values_from(row, fields)
            to_fill = [field for field in fields if field.name not in from_row]
        elif len(rows) == 1:
            known, goes_on = values_from(rows[0], fields) | known, True

    facts = situation.facts(besides=tool.name)
    heard = Heard(text, situation.now, known, asked, facts, situation.said_before)
    given |= await fill(ask, to_fill, heard)
    if from_row and from_row[0] in given and offer:
        # "A monitor until Friday" led to the list, and its date holds for the one that is picked.
        rest = [f for f in to_fill if f.required and f.name not in known | given and not f.is_text]
        known = await fill(ask, rest, replace(heard, text=offer.request, asked=[])) | known
    known = known if given or goes_on else {}
    # When a tool is used again, only what points to one thing carries over from other tools.
    first_use = situation.draft_of(tool.name) is None
    implied = {
        field.name: value
        for field in fields
        if field.required and field.name not in from_row + asked
        if first_use or isinstance(field, CodeField | TaskField)
        if (value := field.implied(heard)) is not None and field.fits(value)
    }
    return Reading(tool, fields, implied | known, given, from_row)


def _so_far(
    tool: ToolSchema, situation: Situation, offer: Outcome | None
) -> tuple[JsonObject, list[str], bool]:
    """The arguments so far, those asked for, and whether they hold if the message adds none.

    After a call that is over, "make it Friday" amends it but "another one" starts afresh.
    """
    draft, outcome = situation.draft_of(tool.name), situation.outcome_of(tool.name)
    if draft is None:
        return {}, [], True
    if draft.missing or outcome is None:
        return draft.arguments, draft.missing if draft is situation.draft else [], True
    if offer and situation.outcomes.index(offer) < situation.outcomes.index(outcome):
        return {}, [], True
    if not outcome.failed:
        return draft.arguments, [], False
    error = compact(outcome.result)
    blamed = [name for name, value in draft.arguments.items() if f"'{value}'" in error]
    kept = {name: value for name, value in draft.arguments.items() if name not in blamed}
    return kept, blamed, not any(f'"{code}"' in error for code in ("rejected", "cancelled"))
