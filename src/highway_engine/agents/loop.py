"""The agent loop: listen for messages all the time, take one turn at a time, and summarise."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias, TypedDict

from msgspec.structs import asdict, replace

from highway_engine.agents import model
from highway_engine.agents.active_chat import ActiveChat
from highway_engine.agents.audience import Audience, UserAudience
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.state import AgentState, ReceivedMessage
from highway_engine.agents.turn import Turn, ask_model
from highway_engine.chat import protocol
from highway_engine.chat.writer import ConversationWriter
from highway_engine.core.context import Context, Event
from highway_engine.core.errors import Conflict, InvalidInput, LimitExceeded, StepFailed
from highway_engine.core.values import Json, restore

Checkpoint: TypeAlias = Callable[[Json], Awaitable[None]]


class AgentResult(TypedDict):
    response: str
    """The agent's last reply."""
    summary: str
    output: Json
    """The structured result, if the agent declares one."""
    tool_data: Json
    usage: dict[str, int]


async def run_agent(
    ctx: Context,
    spec: AgentSpec,
    *,
    message: str | None = None,
    timezone: str | None = None,
    restored: Json = None,
    checkpoint: Checkpoint | None = None,
    ends_run: bool = False,
) -> AgentResult:
    """Chat with the run's user until they end the chat or the agent meets its goal.

    `checkpoint` is called with the chat's state between turns, when a snapshot is due. If it takes
    one, pass that state as `restored` on the next call. A message that comes too late stays in
    the inbox for whatever the run does next, or is refused at once if the chat `ends_run`.
    """
    fresh = AgentState(received_up_to=ctx.last_message_id)
    state = restore(restored, AgentState) if restored else fresh
    writer = ConversationWriter(ctx)
    chat = ActiveChat(ctx, replace(spec, talks_to_user=False), state, UserAudience(writer), writer)
    try:
        if not restored:
            writer.start_chat()
            chat.set_variable(protocol.SUMMARY, "")
            chat.set_tool_data(None, {}, [])
            chat.set_timezone(timezone)
            if message:
                chat.receive(_first_message(message))
        chat.start_listener(_listen(chat))
        await take_turns(chat, checkpoint)
        if ends_run:
            chat.start_listener(_refuse_late_messages(chat))
        if spec.output and state.last_turn.status != "answered":
            ctx.keep_patch_marker("output-of-any-chat")
        return await build_result(chat, summarise=True)
    finally:
        chat.stop_listeners()
        writer.end_chat()  # ignored after a snapshot, as is anything else that the old call logs


async def run_goal(ctx: Context, spec: AgentSpec, goal: str) -> AgentResult:
    """Work on one request with no user to talk to. Approvals are still requested."""
    spec, writer = replace(spec, talks_to_user=False), ConversationWriter(ctx, background=True)
    chat = ActiveChat(ctx, spec, AgentState(), Audience(), writer)
    chat.closing = True
    chat.receive(_first_message(goal))
    await take_turns(chat)
    if chat.state.last_turn.error:
        raise StepFailed(chat.state.last_turn.error, "model")
    return await build_result(chat)


async def take_turns(chat: ActiveChat, checkpoint: Checkpoint | None = None) -> None:
    """Take turns until the chat is over."""
    turns = asyncio.create_task(_turn_loop(chat, checkpoint))
    try:
        await asyncio.shield(turns)
    except asyncio.CancelledError:
        # End the turn as `stop` does: streamed text is kept, and an unrepeatable call finishes.
        chat.cancelled = True
        chat.stop()
        await turns
        raise
    finally:
        chat.stop_listeners()


async def build_result(chat: ActiveChat, *, summarise: bool = False) -> AgentResult:
    state, output = chat.state, None
    if state.window and chat.spec.output:
        output = await ask_model(chat, "output", model.write_output, state.window)
    if state.window and summarise:
        with suppress(StepFailed):  # the chat must end even if the model is down
            state.summary = await ask_model(chat, "summarise", model.summarise, state.window)
            chat.set_variable(protocol.SUMMARY, state.summary)
    return AgentResult(
        response=state.last_turn.text,
        summary=state.summary,
        output=output,
        tool_data=chat.ctx.get_variable(protocol.TOOL_DATA),
        usage=asdict(state.usage),
    )


async def _turn_loop(chat: ActiveChat, checkpoint: Checkpoint | None) -> None:
    while not chat.is_over:
        if chat.has_new_input:
            await Turn(chat).take()
        if chat.stopped and chat.has_new_input:
            continue  # `stop` came as the turn ended, and also applies to the messages before it
        chat.stopped = False
        chat.notify()
        if checkpoint and chat.ctx.snapshot_due and not (chat.closing or chat.cancelled):
            with suppress(LimitExceeded):  # huge messages are waiting; the next turn trims them
                await checkpoint(chat.state)
        await chat.until(lambda: chat.has_new_input or chat.stopped or chat.is_over)


async def _listen(chat: ActiveChat) -> None:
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


async def _refuse_late_messages(chat: ActiveChat) -> None:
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


def _first_message(text: str) -> ReceivedMessage:
    return ReceivedMessage(protocol.parse_user_message({"message": text}).message)
