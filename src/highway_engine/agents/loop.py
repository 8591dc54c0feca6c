"""A chat from start to end: listen for messages all the time, and take one turn at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NotRequired, TypeAlias, TypedDict

from msgspec.structs import asdict, replace

from highway_engine.agents import history, inbox, model
from highway_engine.agents.active_chat import BUILT_IN, ActiveChat, AgentCode
from highway_engine.agents.active_turn import ActiveTurn
from highway_engine.agents.audience import Audience, UserAudience
from highway_engine.agents.calls import follow_deferred
from highway_engine.agents.client_calls import take_client_results
from highway_engine.agents.delegation import follow_late_agent
from highway_engine.agents.replies import ask_model, summarise
from highway_engine.agents.spec import AgentSpec
from highway_engine.agents.state import AgentState
from highway_engine.agents.turn import Turn
from highway_engine.chat import protocol
from highway_engine.chat.writer import ConversationWriter
from highway_engine.core.codecs import codec_for
from highway_engine.core.context import Context
from highway_engine.core.errors import InvalidInput, LimitExceeded, StepFailed
from highway_engine.core.values import Json, restore
from highway_engine.llm.errors import BadReply
from highway_engine.llm.metering import spent_by_run
from highway_engine.tools.secrets import excerpt

Checkpoint: TypeAlias = Callable[[Json], Awaitable[None]]

OUTPUT_ATTEMPTS = 3


class AgentResult(TypedDict):
    response: str
    """The agent's last reply."""
    summary: str
    output: Json
    """The structured result, if the agent declares one."""
    tool_data: Json
    usage: dict[str, int]
    private: NotRequired[bool]
    """No user's token sees it: it has text that no output hook has passed, or an error's own."""


async def built_in_loop(turn: Turn) -> None:
    """The model and its tools alternate until there is something to tell the user."""
    while (reply := await turn.call_model()).tool_calls:
        await asyncio.gather(*map(turn.call_tool, reply.tool_calls))


async def run_agent(
    ctx: Context,
    spec: AgentSpec,
    code: AgentCode = BUILT_IN,
    *,
    name: str,
    message: str | None = None,
    attachments: Json = None,
    initial_messages: Json = None,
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
    chat = ActiveChat(
        ctx, replace(spec, talks_to_user=False), state, UserAudience(writer), writer, code
    )
    has_logged_end = False
    try:
        if not restored:
            await _begin(chat, name)
            chat.set_timezone(timezone)
            if initial_messages is not None:
                await inbox.import_messages(chat, initial_messages)
            if message or attachments:
                await inbox.receive_first(chat, message or "", attachments)
        if state.takes_client_results:
            chat.start_listener(take_client_results(chat))
        chat.start_listener(inbox.listen(chat))
        await take_turns(chat, checkpoint)
        if ends_run:
            chat.start_listener(inbox.refuse_late_messages(chat))
        if chat.background:
            has_logged_end = True
            writer.end_chat()
            await linger(chat)
        if spec.output and state.last_turn.status != "answered":
            ctx.keep_patch_marker("output-of-any-chat")
        result = await build_result(chat, with_summary=True)
        if chat.spec.check_output or state.last_turn.error:
            result["private"] = True
        # The chat's own count lacks what its tools spent, and in a fork has the original's.
        if ends_run and ctx.patched("usage-of-run"):
            result["usage"] = asdict(await ctx.step("count_run", spent_by_run, kind="internal"))
        return result
    finally:
        chat.stop_listeners()
        chat.cancel_background()
        if not has_logged_end:
            writer.end_chat()  # ignored after a snapshot, like all else that the old call logs


async def run_goal(
    ctx: Context,
    spec: AgentSpec,
    goal: str,
    code: AgentCode = BUILT_IN,
    attachments: Json = None,
    initial_messages: Json = None,
) -> AgentResult:
    """Work on one request with no user to talk to. Approvals are still requested."""
    spec, writer = replace(spec, talks_to_user=False), ConversationWriter(ctx, background=True)
    chat = ActiveChat(ctx, spec, AgentState(), Audience(), writer, code)
    chat.closing = True
    if initial_messages is not None:
        await inbox.import_messages(chat, initial_messages)
    await inbox.receive_first(chat, goal, attachments)
    await take_turns(chat)
    if chat.state.last_turn.error:
        raise StepFailed(chat.state.last_turn.error, "model")
    return await build_result(chat)


async def take_turns(chat: ActiveChat, checkpoint: Checkpoint | None = None) -> None:
    """Take turns until the chat is over."""
    for deferred in chat.state.deferred:  # those from before a snapshot
        follow_deferred(chat, deferred)
    for run_id in chat.state.late_agents:
        follow_late_agent(chat, run_id)
    try:
        await _until_over(chat, checkpoint)
    finally:
        chat.stop_listeners()


async def linger(chat: ActiveChat) -> None:
    """After the chat's end, wait for its deferred calls. A role's approval still counts then."""
    chat.is_lingering = chat.user_left = True
    await _until_over(chat, None)


async def _until_over(chat: ActiveChat, checkpoint: Checkpoint | None) -> None:
    turns = asyncio.create_task(_turn_loop(chat, checkpoint))
    try:
        await asyncio.shield(turns)
    except asyncio.CancelledError:
        # End the turn as `stop` does: streamed text is kept, and an unrepeatable call finishes.
        chat.cancelled = True
        chat.stop()
        await turns
        chat.cancel_background()
        await chat.until(lambda: not chat.background)
        raise


async def build_result(chat: ActiveChat, *, with_summary: bool = False) -> AgentResult:
    state, output = chat.state, chat.state.output
    if state.window and chat.spec.output and not chat.code.loop:
        output = await _write_output(chat)
    if state.window and with_summary:
        with suppress(StepFailed):  # the chat must end even if the model is down
            state.usage += (await summarise(chat, state.window)).usage
    return AgentResult(
        response=state.last_turn.text,
        summary=state.summary,
        output=output,
        tool_data=chat.ctx.get_variable(protocol.TOOL_DATA),
        usage=asdict(state.usage),
    )


async def _write_output(chat: ActiveChat) -> Json:
    """The step checks the schema. A Python type's own validators may still send the answer back."""
    state, correction = chat.state, ""
    for _ in range(OUTPUT_ATTEMPTS):
        written = await ask_model(chat, "output", model.write_output, state.window, "", correction)
        state.usage += written.usage
        try:
            if chat.code.output_type:
                codec_for(chat.code.output_type).load(written.value)
        except InvalidInput as error:
            if chat.ctx.patched("output-asked-again"):
                problem, answer = str(error), excerpt(written.value)
                correction = f"Your last answer, {answer}, was refused. Correct it. {problem}"
                continue
        return written.value
    raise BadReply(f"The model's output was refused {OUTPUT_ATTEMPTS} times. {problem}")


async def _begin(chat: ActiveChat, name: str) -> None:
    ctx, state, earlier = chat.ctx, chat.state, None
    follows_a_chat = ctx.get_variable(protocol.SUMMARY) is not None
    if follows_a_chat and ctx.patched("keep-history"):
        args = name, chat.spec.keep_history, chat.hooks
        earlier = await ctx.step("earlier_chat", history.earlier_chat, *args, kind="internal")
    before = [each for each in earlier.agents if each != name] if earlier else []
    chat.writer.start_chat([*before, name])
    chat.set_summary(earlier.summary if earlier else "")
    chat.set_tool_data(None, {}, [])
    if earlier and earlier.window:
        state.window, state.first_message_id = earlier.window, history.first_id(earlier.window)
        chat.save_view()


async def _turn_loop(chat: ActiveChat, checkpoint: Checkpoint | None) -> None:
    loop = chat.code.loop or built_in_loop
    while not chat.is_over:
        if chat.has_new_input or (chat.needs_turn and not chat.stopped):
            await ActiveTurn(chat).take(lambda active: loop(Turn(active)))
        await chat.until(lambda: not chat.is_checking_message)
        if chat.stopped and chat.has_new_input:
            continue  # `stop` came as the turn ended, and also applies to the messages before it
        if (work := chat.interjection) and not chat.cancelled:
            await work()
        chat.interjection, chat.stopped = None, False
        chat.notify()
        is_busy = chat.closing or chat.cancelled or any(chat.background.values())
        if checkpoint and chat.ctx.snapshot_due and not is_busy:
            with suppress(LimitExceeded):  # huge messages are waiting; the next turn trims them
                await checkpoint(chat.state)
        await chat.until(lambda: chat.needs_turn or chat.stopped or chat.is_over)
