"""Makes a model's window from messages that were said before: the transcript's, or imported."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from highway_engine.agents.window import add_result, clip, is_open
from highway_engine.chat.branches import message_event
from highway_engine.chat.events import (
    ChatRewound,
    ChatStarted,
    MessageCompleted,
    TurnEnded,
    ViewSaved,
)
from highway_engine.chat.parts import Part, Text, ToolResult
from highway_engine.chat.reducer import TRANSCRIPT_TYPES, Conversation, TranscriptMessage
from highway_engine.core.errors import InvalidInput
from highway_engine.core.limits import MAX_VALUE_BYTES
from highway_engine.core.run_log import RunLog
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, decode, encode
from highway_engine.llm import ChatMessage, ToolCall, parse_messages
from highway_engine.llm.markers import NOTICE, NOTICE_PREFIX

INITIAL_MESSAGES = "initial_messages"
"""The name of a run's input that holds a history to import."""

_LONGEST_MESSAGE = 100_000


class View(msgspec.Struct):
    saved: ViewSaved
    window: list[ChatMessage] | None = None


class EarlierChat(msgspec.Struct):
    agents: list[str]
    summary: str
    window: list[ChatMessage]


async def saved_view(log: RunLog, before: int | None) -> ViewSaved:
    event = await log.latest([ViewSaved.type, ChatStarted.type], before)
    return (event and event.read_if(ViewSaved)) or ViewSaved()


async def read_window(log: RunLog, saved: ViewSaved, before: int | None) -> list[ChatMessage]:
    """The window as it was before this `seq`. Its messages must pass the hooks again."""
    first = await message_event(log, saved.first_message_id) if saved.first_message_id else None
    start = first or await log.latest([ChatStarted.type], before)
    conversation, note = Conversation(), ""
    notes: dict[str, str] = {}
    endings: dict[str, TurnEnded] = {}
    async for event in log.scan([*TRANSCRIPT_TYPES, TurnEnded.type], start.seq - 1 if start else 0):
        if before and event.seq >= before:
            break
        match payload := event.read_if(MessageCompleted, ChatRewound, TurnEnded):
            case MessageCompleted(background=True):
                continue
            case MessageCompleted(replaces=str()):
                notes[payload.message_id] = note
            case ChatRewound():
                note = notes[payload.message_id] = payload.note
                endings.pop(payload.message_id, None)
            case TurnEnded(status="stopped" | "failed") if conversation.messages:
                endings[next(reversed(conversation.messages))] = payload
        conversation.apply(event)

    messages: list[ChatMessage] = []
    for message in conversation.messages.values():
        if note := notes.get(message.id, ""):
            messages.append(note_before(message.id, note))
        if shown := for_model(message):
            messages.append(shown)
        if messages and (ending := endings.get(message.id)):
            messages[-1].cut_short = "stopped" if ending.status == "stopped" else "failed"
    return well_formed(_latest_that_fit(messages))


async def earlier_chat(
    name: str, keep_history: bool | None, hooks: list[str]
) -> EarlierChat | None:
    """The step that reads how the run's last chat ended, if this agent goes on from there.

    By default it does not if it has had a part in that history, as a workflow's loop may serve
    another person each time round. Nor does it if it lacks a kind of hook that the last chat had,
    since the transcript holds what that kept from the model.
    """

    async def read(log: RunLog) -> EarlierChat | None:
        event, saved = await log.latest([ChatStarted.type], None), await saved_view(log, None)
        agents = ((event and event.read_if(ChatStarted)) or ChatStarted()).agents
        if keep_history or (agents and name not in agents and set(saved.hooks) <= set(hooks)):
            return EarlierChat(agents, saved.summary, await read_window(log, saved, None))
        return None

    return None if keep_history is False else await current_step().services.read_log(read)


def for_model(message: TranscriptMessage) -> ChatMessage | None:
    """Of a sub-agent, only what it said is kept."""
    text = clip(message.content, _LONGEST_MESSAGE)
    shown = ChatMessage(message.role, text, id=message.id, attachments=message.attachments)
    if result := message.tool_result:
        shown.tool_call_id, shown.name = result.tool_call_id, result.name
        shown.is_error = shown.unchecked = bool(message.error)
        return None if message.agent else shown
    if message.role == "system":
        return replace(notice(text), id=message.id)
    if message.staff:
        return from_staff(message.staff, text, message.id)
    shown.unchecked = message.role == "user"
    shown.tool_calls = [] if message.agent else message.tool_calls
    return None if message.error else shown


def notice(text: str) -> ChatMessage:
    return ChatMessage("user", NOTICE_PREFIX + text, name=NOTICE)


def note_before(message_id: str, text: str) -> ChatMessage:
    """What the model is told of the branch that an edit of this message has dropped."""
    return ChatMessage("user", text, name=NOTICE, id=note_id(message_id))


def note_id(message_id: str) -> str:
    return f"note:{message_id}"


def is_note(message: ChatMessage) -> bool:
    return message.id.startswith(note_id(""))


def first_id(window: list[ChatMessage]) -> str | None:
    return next((each.id for each in window if each.id and not is_note(each)), None)


def from_staff(name: str, text: str, message_id: str) -> ChatMessage:
    """It has the assistant's role, in which no user can write."""
    label = f"[{name}, a member of staff, had taken over and wrote this to the user.]"
    return ChatMessage("assistant", f"{label}\n{text}", id=message_id)


def well_formed(messages: Iterable[ChatMessage]) -> list[ChatMessage]:
    """Providers want each result straight after its call, and refuse either without the other."""
    ordered: list[ChatMessage] = []
    for message in messages:
        if message.role != "tool":
            ordered.append(message)
        elif is_open(ordered, ToolCall(message.tool_call_id or "", "", {})):
            add_result(ordered, message)
    kept, answered = [], set[str | None]()
    for message in reversed(ordered):
        if message.role == "tool":
            answered.add(message.tool_call_id)
        else:
            calls = [call for call in message.tool_calls if call.id in answered]
            if calls != message.tool_calls:
                message = ChatMessage("assistant", message.content, calls, id=message.id)
            answered = set()
        if message.role != "assistant" or message.content or message.tool_calls:
            kept.append(message)
    return kept[::-1]


def parse_initial_messages(value: Json) -> list[ChatMessage]:
    """Messages as the `history` query or OpenAI's API gives them. System messages are skipped."""
    try:
        parsed = parse_messages(msgspec.to_builtins(value))
    except (InvalidInput, TypeError) as error:
        raise InvalidInput(str(error).replace("`messages`", f"`{INITIAL_MESSAGES}`")) from None
    messages, calls = [], set[str | None]()
    for each in parsed:
        calls |= {call.id for call in each.tool_calls}
        if each.role == "tool" and each.tool_call_id not in calls:
            raise InvalidInput(f"`{INITIAL_MESSAGES}` has a tool's result with no call before it.")
        if each.tool_calls and each.role != "assistant":
            raise InvalidInput(f"In `{INITIAL_MESSAGES}`, only an assistant has `tool_calls`.")
        files = [f"[The file {file.label} was not imported.]" for file in each.attachments]
        text = "\n".join([each.content, *files])
        message = ChatMessage(each.role, text, each.tool_calls)
        if each.role == "tool":
            message.tool_call_id, message.name = each.tool_call_id, each.name
        if each.role != "system":
            messages.append(message)
    return well_formed(messages)


def parts_of(message: ChatMessage) -> list[Part]:
    if message.role != "tool":
        return [Text(message.content), *message.tool_calls]
    content = encode(message.content).decode()
    with suppress(msgspec.DecodeError):
        decode(message.content)
        content = message.content
    return [ToolResult(message.tool_call_id or "", message.name or "", content)]


def _latest_that_fit(messages: list[ChatMessage]) -> list[ChatMessage]:
    """A step must be able to return them. A log of 0.1.0 does not say where its window began."""
    size = 0
    for index in reversed(range(len(messages))):
        size += len(msgspec.json.encode(messages[index]))
        if size > MAX_VALUE_BYTES // 2:
            return messages[index + 1 :]
    return messages
