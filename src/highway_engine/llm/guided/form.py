"""The model copies what a message says into a tool's parameters."""

from collections import Counter

from highway_engine.core.values import JsonObject
from highway_engine.llm.guided.fields import Field, Heard, NumberField
from highway_engine.llm.guided.prompts import decide, prompt
from highway_engine.llm.request import Ask

_TASK = (
    "Fill in the form with values from the user's message. "
    "Write null for each value that the message does not give. Never guess."
)
_PARCEL = (
    "Form: Send a parcel\n- sender: Who sends it\n- recipient: Who gets it\n- town: Where to\n"
)
_MOVE = "Form: Move money\n- source: The account to take from\n- target: The account to pay into\n"
_DOCTOR = (
    "Form: See a doctor\n- patient: The patient's name\n"
    "- clinic: Which clinic (one of: eyes, teeth, skin)\n- age: The patient's age\n"
)
_EXAMPLES = [
    (
        f"{_PARCEL}Message: I have a parcel for Omar in Leeds",
        '{"sender": null, "recipient": "Omar", "town": "Leeds"}',
    ),
    (f"{_MOVE}Message: I want to move some money", '{"source": null, "target": null}'),
    (
        f"{_DOCTOR}Message: My tooth hurts. This is Jo Park",
        '{"patient": "Jo Park", "clinic": "teeth", "age": null}',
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
_PLACE = "Say which field of the form the value belongs in."
_PLACE_EXAMPLES = [
    (f"{_MOVE}Message: It must go to savings\nValue: savings", '{"field": "target"}'),
    (f"{_MOVE}Question: source?\nMessage: pension\nValue: pension", '{"field": "source"}'),
]


async def fill(ask: Ask, fields: list[Field], heard: Heard) -> JsonObject:
    """The values that the message gives. Each is grounded, but may still break its schema."""
    options = {field.name: field.options(heard) for field in fields}
    fields = [field for field in fields if options[field.name] != {}]
    kinds = Counter(type(field) for field in fields)
    values, open_fields = {}, []
    for field in fields:
        offered = options[field.name] or {}
        # One date, time or code for one such parameter leaves nothing to decide.
        if len(offered) == kinds[type(field)] == 1 and not isinstance(field, NumberField):
            (values[field.name],) = offered.values()
        else:
            open_fields.append(field)
    if not open_fields:
        return values

    shapes = {field.name: _shape(field, options[field.name], heard) for field in open_fields}
    answer = await decide(ask, prompt(_TASK, _EXAMPLES, _question(open_fields, heard)), shapes)
    for field in open_fields:
        if (written := answer[field.name]) is not None:
            listed = options[field.name]
            values[field.name] = listed[str(written)] if listed else field.ground(written, heard)
    values = {name: value for name, value in values.items() if value is not None}
    return await _untangle(ask, open_fields, values, heard)


async def _untangle(ask: Ask, fields: list[Field], values: JsonObject, heard: Heard) -> JsonObject:
    """A value that the model wrote into several parameters, but was said once, goes to one."""
    for value in [*values.values()]:
        rivals = [f for f in fields if values.get(f.name) == value and not isinstance(value, bool)]
        if len(rivals) < 2 or heard.text.lower().count(str(value).lower()) > 1:
            continue
        question = f"{_question(rivals, heard)}\nValue: {value}"
        shape = {"field": {"enum": [field.name for field in rivals]}}
        owner = (await decide(ask, prompt(_PLACE, _PLACE_EXAMPLES, question), shape))["field"]
        values = {name: v for name, v in values.items() if v != value or name == owner}
    return values


def _shape(field: Field, options: JsonObject | None, heard: Heard) -> JsonObject:
    if options is None:
        return {"anyOf": [field.answer_schema(heard), {"type": "null"}]}
    return {"enum": [*(options.values() if isinstance(field, NumberField) else options), None]}


def _question(fields: list[Field], heard: Heard) -> str:
    lines = [f"Form: {fields[0].tool.description.rstrip('.')}"]
    for field in fields:
        choices = ", ".join(map(str, field.schema.get("enum", ())))
        meaning = field.description or field.label
        lines.append(f"- {field.name}: {meaning}" + (f" (one of: {choices})" if choices else ""))
    names = [field.name for field in fields]
    if heard.points_back and heard.earlier:
        lines.append(f"Earlier: {heard.earlier}")
    if asked := [name for name in heard.asked if name in names]:
        lines.append(f"Question: {asked[0]}?")
    return "\n".join([*lines, f"Message: {heard.text}"])
