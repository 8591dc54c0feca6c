"""Takes the messages that are sent to a chat, whether or not a turn is under way."""

from highway_engine.agents.active_chat import ActiveChat
from highway_engine.agents.state import ReceivedMessage
from highway_engine.chat import protocol
from highway_engine.chat.parts import Attachment
from highway_engine.core.context import Event
from highway_engine.core.errors import Conflict, InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json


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
        chat.state.client_tools = sent.client_tools
        seq, wants_reply = event.message.id, event.message.wants_reply
        chat.receive(ReceivedMessage(sent.message, seq, wants_reply, attachments=sent.attachments))


async def receive_first(chat: ActiveChat, text: str, attachments: Json = None) -> None:
    """Take a message from the run's inputs or its code, which names files only by their ids."""
    ctx, files = chat.ctx, []
    if attachments and ctx.patched("first-attachments"):  # 0.1.0 ignored that input
        file_ids = protocol.parse_attachments(attachments)
        files = await ctx.step("attach_files", _attach, file_ids, kind="internal")
    elif attachments and not text:
        return
    sent = protocol.parse_user_message({"message": text, protocol.CHECKED_ATTACHMENTS: files})
    chat.receive(ReceivedMessage(sent.message, attachments=files))


async def _attach(file_ids: list[str]) -> list[Attachment]:
    return await current_step().services.files.attach(file_ids)
