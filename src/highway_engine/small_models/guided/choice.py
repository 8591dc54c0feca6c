"""The model chooses the tool that a message needs."""

from collections.abc import Sequence

from highway_engine.llm import Draft, Model, ToolSchema
from highway_engine.small_models.guided.fields import Field, fields_of
from highway_engine.small_models.guided.prompts import MultipleChoice
from highway_engine.small_models.words import fraction_found, is_identifier, words_of

_LOOK_UP_VERBS = {"search", "find", "list", "browse", "lookup", "available", "availability"}
_CHOSEN = {"chose", "chosen", "selected", "picked"}

_NONE = "None"
_NONE_LINE = f"{_NONE}: For greetings, thanks and general questions."
_HOTEL = f"""Tools:
LeavingTime(): Tell when guests must leave.
RoomSearch(town, night): Find hotel rooms in a town.
RoomBooking(room_id): Book the room that the guest chose.
FaultReport(fault): Report something broken in a room.
{_NONE_LINE}

"""
_BANK = f"""Tools:
LoanOffers(purpose: car, house, study): List the loans on offer.
Payment(payee, amount, day): Pay money to someone.
LoanStatus(loan_id): Say how far an application has come.
Freeze(card_number): Block a bank card.
{_NONE_LINE}

"""
WHICH_TOOL = MultipleChoice(
    "tool",
    "Choose the tool that each message of the user needs.",
    [
        (f"{_HOTEL}User: Hi, how are you?", _NONE),
        ("User: I need somewhere to sleep in Leeds", "RoomSearch"),
        ("(RoomSearch was used.)\nUser: What about York instead?", "RoomSearch"),
        ("(RoomSearch was used.)\nUser: Which hotel is the first one in?", _NONE),
        ("(RoomSearch was used.)\nUser: K12 please", "RoomBooking"),
        ("(RoomBooking was used.)\nUser: Can I stay until noon?", "LeavingTime"),
        ("User: the shower has no hot water", "FaultReport"),
        ("(FaultReport was used.)\nUser: thanks!", _NONE),
        (f"{_BANK}User: What's the longest river in Africa?", _NONE),
        ("User: I owe my brother 50", "Payment"),
        ("(You asked for the day, for Payment.)\nUser: oh, it should be 60", "Payment"),
        ("(You asked for the day, for Payment.)\nUser: Has L-2291 gone through?", "LoanStatus"),
        ("(LoanStatus was used.)\nUser: great, thank you", _NONE),
        ("User: i think somone stole my wallet", "Freeze"),
        ("(Freeze was used.)\nUser: Sorry, I meant the one ending 4410", "Freeze"),
        ("User: Do you have anything for a new van?", "LoanOffers"),
        ("(LoanOffers was used.)\nUser: I'll think about it", _NONE),
    ],
)


async def choose_tool(
    model: Model,
    tools: Sequence[ToolSchema],
    message: str,
    current: Draft | None = None,
    among: Sequence[ToolSchema] | None = None,
) -> ToolSchema | None:
    """A tool from `among`, or None for small talk. All `tools` are listed, to reuse the cache."""
    listing = "\n".join(["Tools:", *map(_signature, tools), _NONE_LINE])
    question = WHICH_TOOL.with_example(f"{listing}\n\nUser: Hello!", _NONE)
    options = {tool.name: tool for tool in (tools if among is None else among)}
    name = await question.ask(model, f"{_recap(current)}User: {message}", [*options, _NONE])
    return options.get(name)


def search_tools_for(fields: list[Field], tools: Sequence[ToolSchema]) -> list[ToolSchema]:
    """The tools whose names suggest that they search for what one of these fields identifies."""
    return [tool for tool in tools if any(_finds(tool, field) for field in fields)]


def _finds(tool: ToolSchema, field: Field) -> bool:
    name, about = words_of(tool.name), words_of(f"{tool.name} {tool.description}")
    if _LOOK_UP_VERBS.isdisjoint(name) or field.name in (own.name for own in fields_of(tool)):
        return False
    if is_identifier(field.name) and fraction_found(words_of(field.name)[:-1], about) == 1:
        return True
    share_a_word = fraction_found(name, words_of(field.tool.name)) > 0
    return share_a_word and not _CHOSEN.isdisjoint(words_of(field.description))


def _recap(draft: Draft | None) -> str:
    if draft and draft.missing:
        return f"(You asked for the {', '.join(draft.missing)}, for {draft.tool}.)\n"
    return f"({draft.tool} was used.)\n" if draft else ""


def _signature(tool: ToolSchema) -> str:
    parameters = (
        f"{field.name}: {', '.join(field.choices[:6])}" if field.choices else field.name
        for field in fields_of(tool)
    )
    return f"{tool.name}({', '.join(parameters)}): {tool.description}"
