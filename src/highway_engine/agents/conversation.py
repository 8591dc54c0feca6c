"""The conversation loop: listen all the time, take one turn at a time, and close."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, TypeAlias, TypedDict

import msgspec
from msgspec.structs import replace

from highway_engine.agents import model
from highway_engine.agents.audience import END_CHAT, STOP, USER_MESSAGE, Nobody, User, update_result
from highway_engine.agents.chat import Chat
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.state import Answer, Incoming, State
from highway_engine.agents.transcript import Transcript
from highway_engine.agents.turn import Turn, ask_model
from highway_engine.core.context import Context, Event
from highway_engine.core.errors import (
    Conflict,
    EngineError,
    InvalidInput,
    LimitExceeded,
    StepFailed,
    describe,
)
from highway_engine.core.values import Json, restore

Checkpoint: TypeAlias = Callable[[Json], Awaitable[None]]


class AgentResult(TypedDict):
    response: str
    """The agent's last words."""
    summary: str
    output: Json
    """The structured result, if the agent declares one."""
    tool_data: Json
    usage: dict[str, int]


class UserMessage(msgspec.Struct):
    """The payload of `user_message`."""

    message: Annotated[str, msgspec.Meta(pattern=r"\S")]
    timezone: str | None = None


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

    `checkpoint` is offered the chat's state between turns, when a snapshot is due. If it takes
    one, pass that state as `restored` on the next call. A message that comes too late is kept
    for whatever the run does next, or refused at once if the chat `ends_run`.
    """
    state = restore(restored, State) if restored else State(heard_up_to=ctx.last_message_id)
    chat = Chat(ctx, replace(spec, talks_to_user=False), state, User(ctx), Transcript(ctx))
    if not restored:
        chat.show("summary", "")
        chat.show_tool(None, {}, [])
        chat.set_timezone(timezone)
        if message:
            chat.hear(Incoming(_parse({"message": message}).message))
    chat.watch(_listen(chat))
    await converse(chat, checkpoint)
    if ends_run:
        chat.watch(_refuse_latecomers(chat))
    if spec.output and state.last_answer.status != "answered":
        ctx.keep_patch_marker("output-of-any-chat")
    try:
        return await conclude(chat, with_output=True, summarise=True)
    finally:
        chat.stop_watching()


async def run_goal(ctx: Context, spec: AgentSpec, goal: str) -> AgentResult:
    """Work on one request with no user to talk to. Approvals are still asked for."""
    transcript = Transcript(ctx, background=True)
    chat = Chat(ctx, replace(spec, talks_to_user=False), State(), Nobody(), transcript)
    chat.closing = True
    chat.hear(Incoming(_parse({"message": goal}).message))
    await converse(chat)
    if chat.state.last_answer.error:
        raise StepFailed(chat.state.last_answer.error, "model")
    return await conclude(chat, with_output=True)


async def converse(chat: Chat, checkpoint: Checkpoint | None = None) -> None:
    """Take turns until the chat is over."""
    turns = asyncio.create_task(_take_turns(chat, checkpoint))
    try:
        await asyncio.shield(turns)
    except asyncio.CancelledError:
        # Wind down as for `stop`: text that was shown is kept, and a booking is not cut off.
        chat.cancelled = True
        chat.stop()
        await turns
        raise
    finally:
        chat.stop_watching()


async def conclude(chat: Chat, *, with_output: bool, summarise: bool = False) -> AgentResult:
    ctx, spec, state = chat.ctx, chat.spec, chat.state
    output = None
    if state.window and spec.output and with_output:
        output = await ask_model(chat, "output", model.write_output, state.window)
    if state.window and summarise:
        with suppress(StepFailed):  # the chat must end even if the model is down
            state.summary = await ask_model(chat, "summarise", model.summarise, state.window)
            chat.show("summary", state.summary)
    return AgentResult(
        response=state.last_answer.text,
        summary=state.summary,
        output=output,
        tool_data=ctx.get_variable("tool_data"),
        usage=msgspec.structs.asdict(state.usage),
    )


async def refuse(chat: Chat, event: Event, error: EngineError) -> None:
    refusal = Answer("failed", str(error), error=describe(error))
    chat.ctx.record("message_refused", {"source_seq": event.message.id, "error": refusal.error})
    await event.reply(update_result(refusal))


async def _take_turns(chat: Chat, checkpoint: Checkpoint | None) -> None:
    while not chat.is_over:
        if chat.has_news:
            await Turn(chat).take()
        if chat.stopped and chat.has_news:
            continue  # `stop` came as the turn ended, and also holds for the messages before it
        chat.stopped = False
        chat.notify()
        if checkpoint and chat.ctx.snapshot_due and not (chat.closing or chat.cancelled):
            with suppress(LimitExceeded):  # huge messages are waiting; the next turn trims them
                await checkpoint(chat.state)
        await chat.until(lambda: chat.has_news or chat.stopped or chat.is_over)


async def _listen(chat: Chat) -> None:
    while True:
        # Messages that follow `end_chat` stay in the inbox, for whatever the run does next.
        names = (STOP,) if chat.user_left else (USER_MESSAGE, STOP, END_CHAT)
        event = await chat.ctx.wait_for_event(*names)
        if event.name == USER_MESSAGE:
            await _receive(chat, event)
            continue
        await event.reply({"status": "success"})  # in case it came as an update
        if event.name == END_CHAT:
            chat.closing = chat.user_left = True
            chat.state.heard_up_to = event.message.id - 1
            chat.notify()
        else:
            chat.stop()
            await chat.until(lambda: not chat.stopped)  # later messages belong to the next turn
            chat.note_heard(event.message.id)


async def _refuse_latecomers(chat: Chat) -> None:
    while True:
        event = await chat.ctx.wait_for_event(USER_MESSAGE, STOP, END_CHAT)
        if event.name == USER_MESSAGE:
            await refuse(chat, event, Conflict("This chat has ended. Start a new one."))
        else:
            await event.reply({"status": "success"})


async def _receive(chat: Chat, event: Event) -> None:
    try:
        sent = _parse(event.payload)
    except InvalidInput as error:
        await refuse(chat, event, error)
    else:
        chat.set_timezone(sent.timezone)
        chat.hear(Incoming(sent.message, event.message.id, event.message.wants_reply))


def _parse(payload: Json) -> UserMessage:
    try:
        return msgspec.convert(payload, UserMessage)
    except msgspec.ValidationError as error:
        raise InvalidInput(
            f'A message must be {{"message": "some text"}}, with an optional "timezone". {error}.'
        ) from None
