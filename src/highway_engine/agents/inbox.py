"""Takes the messages that are sent to a chat, whether or not a turn is under way."""

from highway_engine.agents.active_chat import ActiveChat
from highway_engine.agents.state import ReceivedMessage
from highway_engine.chat import protocol
from highway_engine.core.context import Event
from highway_engine.core.errors import Conflict, InvalidInput


async def listen(chat: ActiveChat) -> None:
    while True:
        # Messages that follow `end_chat` stay in the inbox, for whatever the run does next.
        names = (protocol.STOP,) if chat.user_left else protocol.CHAT_MESSAGES
        event = await chat.ctx.wait_for_event(*names)
        if event.name == protocol.USER_MESSAGE:
            await _receive(chat, event)
            continue
        await event.reply({"status": "success"})  # in case it came as an update
        if event.name == protocol.END_CHAT:
            chat.closing = chat.user_left = True
            chat.state.received_up_to = event.message.id - 1
            chat.notify()
        else:
            chat.stop()
            await chat.until(lambda: not chat.stopped)  # later messages belong to the next turn
            chat.mark_received(event.message.id)


async def refuse_late_messages(chat: ActiveChat) -> None:
    while True:
        event = await chat.ctx.wait_for_event(*protocol.CHAT_MESSAGES)
        if event.name == protocol.USER_MESSAGE:
            await chat.writer.refuse(event, Conflict("This chat has ended. Start a new one."))
        else:
            await event.reply({"status": "success"})


async def _receive(chat: ActiveChat, event: Event) -> None:
    try:
        sent = protocol.parse_user_message(event.payload)
    except InvalidInput as error:
        await chat.writer.refuse(event, error)
    else:
        chat.set_timezone(sent.timezone)
        chat.receive(ReceivedMessage(sent.message, event.message.id, event.message.wants_reply))


def first_message(text: str) -> ReceivedMessage:
    return ReceivedMessage(protocol.parse_user_message({"message": text}).message)
