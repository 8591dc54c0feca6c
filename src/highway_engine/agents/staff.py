"""A person takes a chat over, writes in it, and gives it back."""

from highway_engine.agents import history
from highway_engine.agents.active_chat import ActiveChat
from highway_engine.chat.events import ChatGivenBack, ChatTakenOver
from highway_engine.chat.parts import Text
from highway_engine.chat.protocol import StaffRequest
from highway_engine.core.context import Event
from highway_engine.core.errors import Conflict

_DEFAULT_NAME = "Staff"


async def handle(chat: ActiveChat, request: StaffRequest, event: Event) -> None:
    """Taking over or giving back twice does no harm."""
    state, message_id = chat.state, None
    if request.action == "take_over":
        name = request.name or state.staff or _DEFAULT_NAME
        if name != state.staff:
            state.staff = name
            chat.ctx.log(ChatTakenOver(name))
    elif request.action == "give_back":
        if state.staff:
            last = state.window[-1] if state.window else None
            state.must_answer = bool(last and last.role == "user" and not last.cut_short)
            state.staff = None
            chat.ctx.log(ChatGivenBack(state.must_answer))
    elif state.staff:
        message_id = await _write(chat, request.name or state.staff, request.message)
    else:
        raise Conflict("The agent has this chat. Take it over first.")
    await event.reply({"staff": state.staff, "message_id": message_id})


async def _write(chat: ActiveChat, name: str, text: str) -> str:
    ref = chat.writer.new_message()
    chat.state.window.append(history.from_staff(name, text, ref.id))
    await chat.writer.write(ref.completed("assistant", [Text(text)], staff=name))
    return ref.id
