"""Edit and regenerate: the model's view goes back to a user's message, and what was done stays."""

from functools import partial

import msgspec

from highway_engine.agents import history
from highway_engine.agents.active_chat import ActiveChat
from highway_engine.agents.spec import FINISH, HAND_BACK, TRANSFER
from highway_engine.agents.state import DoneCall, ReceivedMessage
from highway_engine.agents.window import clip
from highway_engine.chat.branches import Effects, effects_since, find_branch, open_approvals
from highway_engine.chat.events import ChatRewound, MessageCompleted
from highway_engine.chat.protocol import MessageKey
from highway_engine.core.run_log import RunLog
from highway_engine.core.steps import current_step
from highway_engine.core.values import encode
from highway_engine.llm import ChatMessage, ToolCall
from highway_engine.llm.markers import HANDED_OVER

_NOTE = (
    "[The conversation was taken back to this point, to edit a message or to answer it again. "
    "These calls had already run. They were not undone, so do not repeat them, and tell the user "
    "of any effect that matters.]"
)
_NOTE_CHARACTERS = 20_000


class Rewind(msgspec.Struct):
    event: ChatRewound
    message: ChatMessage
    first_version: str
    """The id that the message had before any edit."""
    view: history.View
    """It has no window if the present one can simply be cut."""
    done: list[DoneCall]


async def check(chat: ActiveChat, key: MessageKey, *, edited: bool) -> None:
    """Raises StepFailed if the chat cannot go back to this message."""
    await chat.ctx.step("find_message", _find_message, key, edited, kind="internal")


async def edit(chat: ActiveChat, key: MessageKey, message: ReceivedMessage) -> None:
    rewind = await _go_back(chat, key, edited=True)
    message_id = chat.receive(message, replaces=rewind.first_version)
    if note := rewind.event.note:
        chat.state.window.append(history.note_before(message_id, note))


async def regenerate(chat: ActiveChat, key: MessageKey, sender: ReceivedMessage) -> None:
    state, rewind = chat.state, await _go_back(chat, key, edited=False)
    if note := rewind.event.note:
        state.window.append(history.note_before(rewind.message.id, note))
    state.window.append(rewind.message)
    state.unanswered.append(sender)
    state.must_answer = True


async def _go_back(chat: ActiveChat, key: MessageKey, *, edited: bool) -> Rewind:
    """Leave the window as it was before the message. Raises StepFailed if it is not there."""
    state = chat.state
    if chat.background:  # a role's approvals outlast the turn, so stopping that left them open
        keys = await chat.ctx.step("withdraw_approvals", _withdraw, key, edited, kind="internal")
        await chat.until(lambda: not any(each.request.key in keys for each in state.deferred))
    ids = [message.id for message in state.window]
    args = key, edited, ids, state.summary
    rewind = await chat.ctx.step("rewind", _read_rewind, *args, kind="internal", logged_input=key)
    saved, window = rewind.view.saved, rewind.view.window
    if window is None:
        window = state.window[: ids.index(rewind.message.id)]
        window = [each for each in window if each.id != history.note_id(rewind.message.id)]
    state.window, state.done = window, rewind.done
    state.notices = []  # the note repeats them
    asked = {call.id for message in window for call in message.tool_calls}
    state.approved = [each for each in state.approved if each.call.id in asked]
    state.first_message_id = saved.first_message_id
    state.handed_to, state.loop_state = tuple(saved.handed_to), saved.loop_state
    chat.ctx.log(rewind.event)
    chat.set_summary(saved.summary)
    chat.save_view()
    chat.set_tool_data(None, {}, [])
    return rewind


async def recorded_result(run_id: str, done: DoneCall) -> MessageCompleted:
    """The step that reads the result of a call from before the rewind."""
    events = await current_step().services.events_about(run_id, done.result_id)
    return next(filter(None, (event.read_if(MessageCompleted) for event in events)))


async def _find_message(key: MessageKey, edited: bool) -> None:
    await current_step().services.read_log(partial(find_branch, key=key, to_edit=edited))


async def _withdraw(key: MessageKey, edited: bool) -> list[str]:
    async def read(log: RunLog) -> list[str]:
        return await open_approvals(log, await find_branch(log, key, to_edit=edited))

    services = current_step().services
    keys = await services.read_log(read)
    for each in keys:
        await services.close_approval(each, "superseded")
    return keys


async def _read_rewind(
    key: MessageKey, edited: bool, window_ids: list[str], summary: str
) -> Rewind:
    return await current_step().services.read_log(
        partial(_rewind_in, key, edited, window_ids, summary)
    )


async def _rewind_in(
    key: MessageKey, edited: bool, window_ids: list[str], summary: str, log: RunLog
) -> Rewind:
    branch = await find_branch(log, key, to_edit=edited)
    (target, *later), message_id = branch.conversation.messages.values(), branch.message.message_id
    view = history.View(await history.saved_view(log, branch.seq))
    earlier = set[str]()
    if message_id in window_ids and view.saved.summary == summary:
        earlier = set(window_ids[: window_ids.index(message_id)])
    else:
        view.window = await history.read_window(log, view.saved, branch.seq)

    # A message is logged as it arrives, which may be before the turn under way has ended.
    calls = {call.id for each in later for call in each.tool_calls}
    kept = [
        each.id
        for each in later
        if each.id in earlier or (each.tool_result and each.tool_result.tool_call_id not in calls)
    ]
    effects = await effects_since(log, branch)
    effects.calls = [
        (call, result)
        for call, result in effects.calls
        if not (_has_done_nothing(call, result) or result.message_id in kept)
    ]
    done = [
        DoneCall(DoneCall.digest_of(call), result.message_id)
        for call, result in effects.calls
        if not result.error
    ]
    message = history.for_model(target)
    assert message
    event = ChatRewound(message_id, edited, kept, _note(effects))
    return Rewind(event, message, branch.message.replaces or message_id, view, done)


def _has_done_nothing(call: ToolCall, result: MessageCompleted) -> bool:
    """Whether a call was only put off for a role's approval, or changed which agent speaks."""
    if result.content.startswith('{"status":"pending","approver":'):
        return True
    if call.name == HAND_BACK.name or call.name.startswith(TRANSFER):
        return result.content.startswith(f'{{"{HANDED_OVER}":')
    return call.name == FINISH.name and result.agent is not None


def _note(effects: Effects) -> str:
    lines = {
        f"- {call.name} with {encode(call.arguments).decode()}": (
            "may or may not have taken effect" if result.error else f"gave {result.content}"
        )
        for call, result in effects.calls
    }
    if not (lines or effects.notices):
        return ""
    length = min(max(_NOTE_CHARACTERS // (2 * len(lines) + 1), 120), 2000)
    calls = [f"{clip(call, length)} {clip(ending, length)}" for call, ending in lines.items()]
    return "\n".join([_NOTE, *calls, *(f"- {clip(each, 500)}" for each in effects.notices)])
