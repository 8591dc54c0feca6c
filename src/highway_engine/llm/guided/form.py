"""The model copies what a message says into a tool's parameters."""

from collections import Counter

from highway_engine.core.values import JsonObject
from highway_engine.llm.guided.choice import choose_item
from highway_engine.llm.guided.fields import ChoiceField, Field, Heard, NumberField
from highway_engine.llm.guided.placement import is_echo, placed, without_retraction
from highway_engine.llm.guided.prompts import decide, prompt
from highway_engine.llm.request import Ask
from highway_engine.llm.schemas import compact
from highway_engine.llm.words import words_of

_TASK = (
    "Fill in the form with values from the user's message. "
    "Write null for each value that the message does not give. Never guess."
)
_PARCEL = (
    "Form: Send a parcel\n- sender: Who sends it\n- recipient: Who gets it\n- town: Where to\n"
)
_MOVE = "Form: Move money\n- source: The account to take from\n- target: The account to pay into\n"
_DOCTOR = (
    "Form: See a doctor\n- patient: The patient's name\n- problem: What is wrong\n- age: In years\n"
)
_EXAMPLES = [
    (
        f"{_PARCEL}Message: I have a parcel for Omar in Leeds",
        '{"sender": null, "recipient": "Omar", "town": "Leeds"}',
    ),
    (f"{_MOVE}Message: I want to move some money", '{"source": null, "target": null}'),
    (
        f"{_DOCTOR}Message: My tooth hurts. This is Jo Park",
        '{"patient": "Jo Park", "problem": "My tooth hurts", "age": null}',
    ),
    (f"{_MOVE}Message: I need to get it to savings", '{"source": null, "target": "savings"}'),
    (
        f"{_PARCEL}Question: sender?\nMessage: Ines",
        '{"sender": "Ines", "recipient": null, "town": null}',
    ),
    (
        f"{_MOVE}Message: no, to my pension, not savings",
        '{"source": null, "target": "pension"}',
    ),
]


async def fill(ask: Ask, fields: list[Field], heard: Heard) -> JsonObject:
    """The values that the message gives. Each is grounded, but may still break its schema."""
    heard = without_retraction(fields, heard)
    options = {field.name: field.options(heard) for field in fields}
    takers = Counter(written for offered in options.values() for written in offered or ())
    values, undecided = {}, []
    for field in fields:
        offered = options[field.name]
        # One candidate that only this parameter can take leaves nothing to decide. But a number
        # may be about anything, so the model says whether it is for an optional parameter.
        settled = [takers[written] for written in offered or ()] == [1]
        if offered and settled and (field.required or not isinstance(field, NumberField)):
            (values[field.name],) = offered.values()
        elif offered != {}:
            undecided.append(field)

    if undecided:
        shapes = {field.name: _shape(field, options[field.name], heard) for field in undecided}
        answer = await decide(ask, prompt(_TASK, _EXAMPLES, _question(undecided, heard)), shapes)
        for field in undecided:
            if (written := answer[field.name]) is not None:
                listed = options[field.name]
                values[field.name] = (
                    listed[str(written)] if listed else field.ground(written, heard)
                )
    if echoes := [field for field in undecided if is_echo(field, values.get(field.name), heard)]:
        return await fill(ask, [field for field in fields if field not in echoes], heard)
    values = placed(fields, {k: v for k, v in values.items() if v is not None}, heard)
    return values | await _paraphrased(ask, fields, values, heard)


async def _paraphrased(
    ask: Ask, fields: list[Field], given: JsonObject, heard: Heard
) -> JsonObject:
    """Required choices that the message may make in other words, as "it broke" for `damaged`."""
    used = words_of(compact(given))
    for field in fields:
        unsettled = field.name not in given and (field.name in heard.asked or not heard.known)
        more_said = set(field.telling(heard.text)) - set(used)
        if isinstance(field, ChoiceField) and field.required and unsettled and more_said:
            choices = {str(value): value for value in field.schema["enum"]}
            if (item := await choose_item(ask, [*choices], heard.text)) is not None:
                return {field.name: choices[item]}
    return {}


def _shape(field: Field, options: JsonObject | None, heard: Heard) -> JsonObject:
    if options is None:
        return {"anyOf": [field.answer_schema(heard), {"type": "null"}]}
    return {"enum": [*(options.values() if isinstance(field, NumberField) else options), None]}


def _question(fields: list[Field], heard: Heard) -> str:
    lines = [f"Form: {fields[0].tool.description.rstrip('.')}"]
    lines += [f"- {field.name}: {field.description or field.label}" for field in fields]
    names = [field.name for field in fields]
    if heard.points_back and heard.earlier:
        lines.append(f"Earlier: {heard.earlier}")
    if asked := [name for name in heard.asked if name in names]:
        lines.append(f"Question: {asked[0]}?")
    return "\n".join([*lines, f"Message: {heard.text}"])
