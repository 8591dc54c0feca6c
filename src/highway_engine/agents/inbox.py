"""Takes the messages that are sent to a chat, whether or not a turn is under way."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from highway_engine.agents import history, rewind, staff
from highway_engine.agents.active_chat import ActiveChat
from highway_engine.agents.rejections import can_retry
from highway_engine.agents.state import ReceivedMessage
from highway_engine.chat import protocol
from highway_engine.chat.parts import Attachment
from highway_engine.core.context import Event
from highway_engine.core.errors import Conflict, InvalidInput, StepFailed
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, restore

_LATER_MESSAGES = (protocol.REGENERATE, protocol.RETRY_TURN, protocol.FROM_STAFF)
"""Those that 0.1.0 did not have."""
_TRY_AGAIN = "Try that again."
_ENDED = "This chat has ended. Start a new one."


async def listen(chat: ActiveChat) -> None:
    while True:
        if chat.user_left:  # later messages stay in the inbox, for whatever the run does next
            event = await chat.ctx.wait_for_event(protocol.STOP)
        else:
            event = await chat.ctx.wait_for_event(*protocol.CHAT_MESSAGES, also=_LATER_MESSAGES)
        try:
            await _HANDLERS[event.name](chat, event)
        except (Conflict, InvalidInput) as error:
            await chat.writer.refuse(event, error)


async def refuse_late_messages(chat: ActiveChat) -> None:
    while True:
        event = await chat.ctx.wait_for_event(*protocol.CHAT_MESSAGES, also=_LATER_MESSAGES)
        if event.name in (protocol.STOP, protocol.END_CHAT):
            await event.reply({"status": "success"})
        else:
            await chat.writer.refuse(event, Conflict(_ENDED))


async def _on_user_message(chat: ActiveChat, event: Event) -> None:
    sent = protocol.parse_user_message(event.payload)
    seq, wants_reply = event.message.id, event.message.wants_reply
    message = ReceivedMessage(sent.message, seq, wants_reply, attachments=sent.attachments)
    chat.set_timezone(sent.timezone)
    chat.state.client_tools = sent.client_tools
    if sent.replaces is None:
        chat.receive(message)
    else:
        work = partial(rewind.edit, chat, sent.replaces, message)
        await _go_back(chat, event, sent.replaces, work)


async def _on_regenerate(chat: ActiveChat, event: Event) -> None:
    sent = protocol.parse_regenerate(event.payload)
    if sent.client_tools is not None:
        chat.state.client_tools = sent.client_tools
    key = sent.message_id or protocol.LAST
    sender = ReceivedMessage("", event.message.id, event.message.wants_reply)
    await _go_back(chat, event, key, partial(rewind.regenerate, chat, key, sender))


async def _on_retry_turn(chat: ActiveChat, event: Event) -> None:
    """Make a model call again that failed or hangs. Unlike `regenerate`, this keeps all else."""
    state, turn = chat.state, chat.state.last_turn
    sender = ReceivedMessage("", event.message.id, event.message.wants_reply)
    if chat.is_working:
        state.unanswered.append(sender)
        return chat.retry_model_calls()
    if turn.status != "failed" or state.unanswered or chat.has_new_input or state.staff:
        raise Conflict("Only a turn that is under way or has just failed can be tried again.")
    if not can_retry(turn):
        raise Conflict("That turn would fail in the same way. Edit the message, or send another.")
    last = state.window[-1]
    if last.cut_short and last.role != "assistant":
        last.cut_short, state.must_answer = None, True
        state.unanswered.append(sender)
    else:  # a sub-agent failed, or a loop did after its model had answered, so ask in words
        state.unread.append(replace(sender, text=_TRY_AGAIN))
        chat.mark_received(sender.seq)
    return chat.notify()


async def _go_back(
    chat: ActiveChat, event: Event, key: protocol.MessageKey, work: Callable[[], Awaitable[None]]
) -> None:
    if chat.state.staff:
        chat.mark_received(event.message.id)
        raise Conflict("A member of staff has this chat, so it cannot go back. Send a new message.")
    if not await _refuse_during_reply(chat, event, key):
        await _interject(chat, event, work)


async def _refuse_during_reply(chat: ActiveChat, event: Event, key: protocol.MessageKey) -> bool:
    """A request that cannot be met need not cost the user the reply under way.

    But it has withdrawn whatever open calls have asked the user, so it stops those all the same.
    """
    if not chat.state.unanswered or chat.has_open_calls:
        return False
    chat.is_checking_message = True
    try:
        await rewind.check(chat, key, edited=event.name == protocol.USER_MESSAGE)
    except StepFailed as error:
        if not chat.has_open_calls:
            chat.mark_received(event.message.id)
            await chat.writer.refuse(event, error)
            return True
    finally:
        chat.is_checking_message = False
        chat.notify()
    return False


async def _on_staff(chat: ActiveChat, event: Event) -> None:
    request = restore(event.payload, protocol.StaffRequest)
    if chat.state.staff or request.action == "take_over":
        await _interject(chat, event, partial(staff.handle, chat, request, event))
    else:  # the agent's turn is not disturbed
        await staff.handle(chat, request, event)


async def _on_stop(chat: ActiveChat, event: Event) -> None:
    await event.reply({"status": "success"})  # in case it came as an update
    await chat.interject()  # later messages belong to the next turn
    chat.mark_received(event.message.id)


async def _on_end_chat(chat: ActiveChat, event: Event) -> None:
    await event.reply({"status": "success"})
    chat.closing = chat.user_left = True
    chat.state.received_up_to = event.message.id - 1
    chat.notify()


_HANDLERS = {
    protocol.USER_MESSAGE: _on_user_message,
    protocol.REGENERATE: _on_regenerate,
    protocol.RETRY_TURN: _on_retry_turn,
    protocol.FROM_STAFF: _on_staff,
    protocol.STOP: _on_stop,
    protocol.END_CHAT: _on_end_chat,
}


async def _interject(chat: ActiveChat, event: Event, work: Callable[[], Awaitable[None]]) -> None:
    async def between_turns() -> None:
        chat.mark_received(event.message.id)
        if chat.closing:  # the turn that was stopped had met the agent's goal
            return await chat.writer.refuse(event, Conflict(_ENDED))
        try:
            return await work()
        except StepFailed as error:
            return await chat.writer.refuse(event, error)

    await chat.interject(between_turns)


async def import_messages(chat: ActiveChat, value: Json) -> None:
    """Begin the transcript and the window with messages that were said elsewhere."""
    for message in history.parse_initial_messages(value):
        ref = chat.writer.new_message()
        await chat.writer.write(
            ref.completed(message.role, history.parts_of(message), imported=True)
        )
        chat.state.window.append(replace(message, id=ref.id))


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
