"""The model fills in a tool's arguments from a message, as if they were a form."""

from highway_engine.core.values import JsonObject
from highway_engine.llm import Model
from highway_engine.llm.schemas import compact
from highway_engine.small_models.guided.acts import asking_for
from highway_engine.small_models.guided.fields import Field, Utterance
from highway_engine.small_models.guided.prompts import FewShotPrompt, MultipleChoice, as_json
from highway_engine.small_models.words import words_of

_TAXI = "Form: Order a taxi\n- pickup: The place to start from\n- dropoff: The place to go to\n"
_MOVE = "Form: Move money\n- source: The account to take from\n- target: The account to pay into\n"
_BOOK = "Form: Find a book\n- topic: What it is about\n- max_pages: The most pages it may have\n"
_DOCTOR = "Form: See a doctor\n- patient: The patient's name\n- complaint: What is wrong\n"
_EXAMPLES = [
    (
        f'{_TAXI}So far: {{"pickup": null, "dropoff": null}}\n'
        "User: I have to get to the museum by noon",
        '{"pickup": null, "dropoff": "the museum"}',
    ),
    (
        f'{_MOVE}So far: {{"source": null, "target": null}}\nUser: I want to move some money',
        '{"source": null, "target": null}',
    ),
    (
        f'{_DOCTOR}So far: {{"patient": null, "complaint": null}}\n'
        "User: Please help, my tooth hurts. This is Jo Park",
        '{"patient": "Jo Park", "complaint": "my tooth hurts"}',
    ),
    (
        f'{_TAXI}So far: {{"pickup": "Elm Street", "dropoff": null}}\n'
        "Assistant: What is the dropoff?\nUser: Central Station",
        '{"pickup": "Elm Street", "dropoff": "Central Station"}',
    ),
    (
        f'{_BOOK}So far: {{"topic": null, "max_pages": null}}\n'
        "User: got any books on roman history under 200 pages, no wait, 300?",
        '{"topic": "roman history", "max_pages": 300}',
    ),
    (
        f'{_MOVE}So far: {{"source": "cash", "target": "savings"}}\n'
        "Assistant: What is the amount?\nUser: no, my pension, not savings",
        '{"source": "cash", "target": "pension"}',
    ),
    (
        f'{_BOOK}So far: {{"topic": "sailing", "max_pages": null}}\n'
        "User: And on chess? It's for my 2 sons",
        '{"topic": "chess", "max_pages": null}',
    ),
    (
        'Form: Show the weather\n- town: Where\nSo far: {"town": "Leeds"}\nUser: and in York?',
        '{"town": "York"}',
    ),
    (
        f'{_DOCTOR}So far: {{"patient": null, "complaint": "a rash"}}\n'
        "Assistant: What is the patient?\nUser: oh, and make it Friday",
        '{"patient": null, "complaint": "a rash"}',
    ),
]
FORM = FewShotPrompt(
    "Update the form with what the user says. Copy their words. "
    "Leave everything else as it is, and never guess.",
    _EXAMPLES,
)

WHICH_PARAMETER = MultipleChoice(
    "is",
    "Say what the words stand for in the user's message.",
    [
        ("User: I have to get to the museum by noon\nWords: the museum", "The place to go to"),
        ("User: take 50 out of savings\nWords: savings", "The account to take from"),
        ("Assistant: What is the sender?\nUser: Ines\nWords: Ines", "Who sends it"),
        (
            "Assistant: What is the pickup?\nUser: I'm off to Soho\nWords: Soho",
            "The place to go to",
        ),
        ("User: I'm at Euston, can you fetch me?\nWords: Euston", "The place to start from"),
    ],
)

_UNSPECIFIED = "unspecified"
_CLINIC = f"Which clinic: eyes, teeth, skin, {_UNSPECIFIED}\n"
_CAUSE = f"Why the call is made: late bill, no signal, moving house, {_UNSPECIFIED}\n"
_VEHICLE = f"The kind of vehicle: bike, car, van, {_UNSPECIFIED}\n"
_WHY = "Assistant: What is the reason?\n"
WHICH_OPTION = MultipleChoice(
    "category",
    f"Say which option the message implies, or {_UNSPECIFIED} if it does not say.",
    [
        (f"{_CLINIC}User: I have a rash on my arm", "skin"),
        (f"{_CLINIC}User: Can I see a doctor?", _UNSPECIFIED),
        (f"{_CAUSE}User: I want to complain about contract 5521", _UNSPECIFIED),
        (f"{_CAUSE}User: my phone never gets any bars", "no signal"),
        (f"{_CAUSE}{_WHY}User: we get the keys to our new flat in May", "moving house"),
        (f"{_VEHICLE}User: what do you rent out?", _UNSPECIFIED),
        (f"{_VEHICLE}User: and do you have bicycles", "bike"),
    ],
)


async def fill(model: Model, fields: list[Field], message: Utterance) -> JsonObject:
    """The values in the message. Each comes from the user, but may still break its schema."""
    # A parameter for which the message holds nothing is left out of the form.
    options = {field.name: field.options(message) for field in fields}
    open_fields = [field for field in fields if options[field.name] != {}]
    values = await _update(model, open_fields, options, message) if open_fields else {}
    values = await _reassign_lone_value(model, open_fields, values, message)
    return values | await _paraphrased_choice(model, fields, values, message)


async def _update(
    model: Model, fields: list[Field], options: dict[str, JsonObject | None], message: Utterance
) -> JsonObject:
    so_far = {
        field.name: message.known.get(field.name) if options[field.name] is None else None
        for field in fields
    }
    lines = [f"Form: {fields[0].tool.description.rstrip('.') or fields[0].tool.name}"]
    lines += [f"- {field.name}: {field.description or field.label}" for field in fields]
    lines += [f"So far: {as_json(so_far)}"]
    lines += [f"Earlier: {message.earlier}"] if message.refers_back and message.earlier else []
    schemas = {field.name: field.form_schema(options[field.name], message) for field in fields}
    question = "\n".join([*lines, _dialogue(message)])
    answer = await FORM.decide(model, question, schemas)

    values = {}
    for field in fields:
        listed, given = options[field.name], answer[field.name]
        if given is not None and listed:
            values[field.name] = listed[str(given)]
        elif given is not None:
            values[field.name] = field.ground(given, message) if message.grounding else given
    return {name: value for name, value in values.items() if value is not None}


async def _reassign_lone_value(
    model: Model, fields: list[Field], values: JsonObject, message: Utterance
) -> JsonObject:
    """A small model puts a lone value into the first parameter that could hold it, or into all.

    Asked about that value alone, it does better.
    """
    for field in (field for field in fields if field.is_text and field.name in values):
        value = values[field.name]
        candidates = {
            other.description or other.label: other.name
            for other in fields
            if type(other) is type(field)
            and values.get(other.name, message.known.get(other.name, value)) == value
        }
        if len(candidates) > 1:
            question = f"{_dialogue(message)}\nWords: {value}"
            role = await WHICH_PARAMETER.ask(model, question, [*candidates])
            others = {name: v for name, v in values.items() if name not in candidates.values()}
            return others | {candidates[role]: value}
    return values


async def _paraphrased_choice(
    model: Model, fields: list[Field], given: JsonObject, message: Utterance
) -> JsonObject:
    """A required enum value that the message puts in other words: "it broke" for `damaged`."""
    used = words_of(compact(given))
    for field in fields:
        unsettled = field.name not in given and not (given and field.name in message.known)
        more_said = set(field.content_words(message.text)) - set(used)
        if field.choices and field.required and unsettled and more_said:
            options = [*field.choices, _UNSPECIFIED]
            said = _dialogue(message) if message.asked == [field.name] else f"User: {message.text}"
            text = f"{field.description or field.label}: {', '.join(options)}\n{said}"
            if (choice := await WHICH_OPTION.ask(model, text, options)) in field.choices:
                return {field.name: field.schema["enum"][field.choices.index(choice)]}
    return {}


def _dialogue(message: Utterance) -> str:
    asked = f"Assistant: {asking_for(message.asked[:1])}\n" if message.asked else ""
    return f"{asked}User: {message.text}"
