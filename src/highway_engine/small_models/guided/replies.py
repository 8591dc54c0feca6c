"""The model's replies to the user. These are the only requests of guidance that stream."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from highway_engine.core.values import Json
from highway_engine.llm import ChatMessage, Model, ModelRequest, Reply
from highway_engine.llm.schemas import compact
from highway_engine.small_models.guided.fields import Field
from highway_engine.small_models.guided.prompts import FewShotPrompt
from highway_engine.small_models.guided.rows import labels_in, rows_in
from highway_engine.small_models.guided.state import DialogueState, json_or_text

_MAX_REPLY_TOKENS = 300
_MAX_RESULT_LENGTH = 2400
_MAX_ITEMS = 5
_MAX_QUESTIONS = 4
_RECENT_MESSAGES = 5
_CURRENCY_SIGNS = {"usd": "$", "eur": "€", "gbp": "£"}
_HANDED_BACK = {"tool": "finish", "result": "{}"}
_DROPPED = {"error": "The user rejected this call, so it did not run.", "code": "rejected"}

ASK_FOR_ARGUMENTS = FewShotPrompt(
    "Ask the user, in one short friendly question, for what is needed and nothing else.",
    [
        (
            "Task: Send a parcel\nNeeded: who gets it; the town to send it to; the day of pick-up",
            "Sure. Who is the parcel for, where is it going, and on what date?",
        ),
        (
            "Task: See a doctor\nNeeded: which clinic (eyes, teeth or skin)",
            "Which clinic do you need: eyes, teeth or skin?",
        ),
        (
            "Task: Rent a bike\nNot possible: 90 is greater than the maximum of 14\n"
            "Needed: how many days",
            "Sorry, 14 is the most I can do. How many days would you like?",
        ),
        (
            "Task: Book a court\nNeeded: the name to book it under",
            "What name shall I put it under?",
        ),
        ("Task: Pay a bill\nNeeded: the day of payment", "On what date would you like to pay?"),
    ],
)
LIST_RESULTS = FewShotPrompt(
    "List what the tool found, one short line each. Use only the facts given.",
    [
        (
            "FindRooms returned:\ntown: Leeds\nrooms:\n"
            "1. room_id: K12, hotel: Astra, floor: 3, beds: 2, opens: 14:00, price: $80\n"
            "2. room_id: B7, hotel: Bellevue, floor: 1, beds: 2, opens: 15:00, price: $95\n"
            "note: Demo data",
            "Here are the rooms in Leeds:\n1. K12, Astra, 14:00, $80\n2. B7, Bellevue, 15:00, $95",
        ),
    ],
)
REPORT_RESULT = FewShotPrompt(
    "Tell the user the outcome in one or two sentences. Use only the facts given.",
    [
        (
            "RentBike returned:\nstatus: rented\ncode: X4T9\ntown: Leeds\nbike: City 3\ndays: 2\n"
            "gears: 7\nlock: included\nprice: $30\nnote: Demo data",
            "Your City 3 bike in Leeds is rented, for $30. Your code is X4T9.",
        ),
        (
            "PayBill failed:\nerror: The user rejected this call, so it did not run.\n"
            "code: rejected",
            "All right, I have not paid the bill. What would you like to do instead?",
        ),
        ("CheckBalance returned:\naccount: savings\nbalance: 410", "You have 410 in savings."),
        (
            "SendParcel failed:\nerror: There is no town called 'Xyz'.\ncode: tool_error",
            "Sorry, I could not send it: there is no town called Xyz.",
        ),
    ],
)
ANSWER_QUESTION = FewShotPrompt(
    "Answer the question in one sentence. Use only the facts given.",
    [
        (
            "cheapest: room_id: K12, hotel: Astra, floor: 3, price: $80\n"
            "most expensive: room_id: B7, hotel: Bellevue, floor: 1, price: $95\n"
            "Question: which costs least?",
            "The cheapest is K12 at the Astra, for $80.",
        ),
        (
            "second: room_id: B7, hotel: Bellevue, floor: 1, price: $95\n"
            "Question: Does the second have a pool?",
            "I have no information about a pool at the Bellevue.",
        ),
    ],
)


async def ask_for(
    model: Model, request: ModelRequest, missing: list[Field], problems: list[str]
) -> Reply:
    needs = "; ".join(map(_need, missing[:_MAX_QUESTIONS]))
    lines = [f"Task: {missing[0].tool.description.rstrip('.')}"]
    lines += [f"Not possible: {problem}" for problem in problems]
    question = "\n".join([*lines, f"Needed: {needs}"])
    return await _prompted(model, request, ASK_FOR_ARGUMENTS, question)


async def report(model: Model, request: ModelRequest, state: DialogueState) -> Reply:
    """Outcomes and lists are told apart, since a small model would leave one of them out."""
    lists = [m for m in state.unreported if any(rows_in(value) for _, value in _results(m))]
    outcomes = [message for message in state.unreported if message not in lists]

    async def tell(prompt: FewShotPrompt, results: list[ChatMessage]) -> Reply:
        return await _prompted(model, request, prompt, "\n\n".join(map(_result_text, results)))

    if not (lists and outcomes):
        return await tell(LIST_RESULTS if lists else REPORT_RESULT, state.unreported)
    told = await tell(REPORT_RESULT, outcomes)
    request.on_delta("text", "\n\n")
    listed = await tell(LIST_RESULTS, lists)
    return replace(listed, text=f"{told.text}\n\n{listed.text}")


async def chat(model: Model, request: ModelRequest, state: DialogueState) -> Reply:
    """A reply that calls for no tool, under the agent's own instructions."""
    rows = rows_in(state.latest_success.result) if state.latest_success else []
    if rows and "?" in state.user_text and (meant := labels_in(state.user_text, rows)):
        # Given the whole list, a small model would name the first row whatever the question.
        facts = [f"{label}: {_outline(row)}".replace("\n", ", ") for label, row in meant.items()]
        question = "\n".join([*facts, f"Question: {state.user_text}"])
        return await _prompted(model, request, ANSWER_QUESTION, question)
    system = [message.content for message in request.messages if message.role == "system"]
    abilities = " ".join(tool.description for tool in request.tools)
    system.append(f"You can: {abilities}\nAnswer in one or two short sentences.")
    # Results are long, and only a question can need them.
    roles = ("user", "assistant", "tool") if "?" in state.user_text else ("user", "assistant")
    history = [message for message in request.messages if message.role in roles and message.content]
    messages = [ChatMessage("system", "\n".join(system)), *history[-_RECENT_MESSAGES:]]
    return await _reply(model, request, messages)


def as_plain_chat(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """The messages for a model whose template has no place for calls and results."""
    return [
        ChatMessage("user", _result_text(message), attachments=message.attachments)
        if message.role == "tool"
        else ChatMessage(message.role, message.content, attachments=message.attachments)
        for message in messages
        if message.content or message.attachments
    ]


async def _prompted(
    model: Model, request: ModelRequest, prompt: FewShotPrompt, question: str
) -> Reply:
    return await _reply(model, replace(request, temperature=0), prompt.messages(question))


async def _reply(model: Model, request: ModelRequest, messages: list[ChatMessage]) -> Reply:
    limit = request.max_tokens or _MAX_REPLY_TOKENS
    return await model.generate(replace(request, messages=messages, tools=(), max_tokens=limit))


def _need(field: Field) -> str:
    meaning = field.description[:1].lower() + field.description[1:] or field.label
    *others, last = [*map(str, field.schema.get("enum", ()))] or [""]
    return f"{meaning} ({', '.join(others)} or {last})" if others else meaning


def _result_text(message: ChatMessage) -> str:
    texts = []
    for name, value in _results(message):
        # Only its shape shows that a sub-agent's action failed.
        is_error = isinstance(value, dict) and "code" in value and value.get("error")
        verb = "failed" if message.is_error or is_error else "returned"
        texts.append(f"{name} {verb}:\n{_outline(value)[:_MAX_RESULT_LENGTH]}")
    return "\n\n".join(texts)


def _results(message: ChatMessage) -> Iterator[tuple[str | None, Json]]:
    """Each tool's name and result. A sub-agent's actions count as this agent's own calls."""
    match json_or_text(message.content):
        case {"actions": [*actions]} if actions and all(map(_is_action, actions)):
            done = [action for action in actions if action != _HANDED_BACK]
            yield from ((action["tool"], json_or_text(action["result"])) for action in done)
            if not done:  # told of an empty result, a small model would invent a success
                yield message.name, _DROPPED
        case value:
            yield message.name, value


def _is_action(value: Json) -> bool:
    return isinstance(value, dict) and "tool" in value and isinstance(value.get("result"), str)


def _outline(value: Json) -> str:
    """Data as plain lines, which take about two thirds of the tokens of JSON."""
    if isinstance(value, list):
        items = enumerate(value[:_MAX_ITEMS], 1)
        lines = [f"{number}. {_outline(item)}".replace("\n", ", ") for number, item in items]
        more = [f"and {len(value) - _MAX_ITEMS} more"] if len(value) > _MAX_ITEMS else []
        return "\n".join(lines + more) or "none"
    if isinstance(value, dict):
        return "\n".join(_line(key, item) for key, item in value.items())
    return value if isinstance(value, str) else compact(value)


def _line(key: str, value: Json) -> str:
    # Shown `price_usd: 80`, a small model is as likely to write €80.
    name, _, unit = key.rpartition("_")
    if name and unit in _CURRENCY_SIGNS:
        return f"{name}: {_CURRENCY_SIGNS[unit]}{_outline(value)}"
    gap = "\n" if value and isinstance(value, list) else " "
    return f"{key}:{gap}{_outline(value)}"
