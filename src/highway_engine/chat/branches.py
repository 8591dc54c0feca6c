"""What an edit or a regeneration goes back to, and what was done in the branch that it drops.

Only the log from that message on is read, so going back one turn costs the same in any chat.
"""

import msgspec

from highway_engine.chat.events import ChatRewound, ChatStarted, MessageCompleted
from highway_engine.chat.parts import ToolCall
from highway_engine.chat.protocol import LAST, MessageKey
from highway_engine.chat.reducer import TRANSCRIPT_TYPES, Conversation
from highway_engine.core.errors import Conflict, Interrupted, InvalidInput
from highway_engine.core.events import ApprovalRequested, ApprovalResolved, LogEvent
from highway_engine.core.run_log import RunLog


class Branch(msgspec.Struct):
    """A user's message that is still in the transcript, and all that follows it there."""

    seq: int
    message: MessageCompleted
    conversation: Conversation


class Effects(msgspec.Struct):
    calls: list[tuple[ToolCall, MessageCompleted]] = []
    """Each call that succeeded or whose outcome is unknown, as it ran, with its result."""
    notices: list[str] = []
    """What the engine has said of earlier calls."""


async def find_branch(log: RunLog, key: MessageKey, *, to_edit: bool) -> Branch:
    """The user's message that `key` names or, unless it is to be edited, that one replies to."""
    named = await _find(log, key)
    if named and to_edit and named.read(MessageCompleted).role != "user":
        raise InvalidInput("Only a message of the user's can be edited.")
    start = named and await _users_message(log, named.seq + 1)
    if named is None or start is None:
        raise _not_found(key)
    conversation = Conversation()
    async for event in log.scan([*TRANSCRIPT_TYPES, ChatStarted.type], start.seq - 1):
        if isinstance(conversation.apply(event), ChatStarted):
            raise Conflict("That message belongs to an earlier chat of this run, which has ended.")
    if named.name not in conversation.messages:
        raise Conflict("That message is no longer in the transcript: the chat has gone back since.")
    return Branch(start.seq, start.read(MessageCompleted), conversation)


async def effects_since(log: RunLog, branch: Branch) -> Effects:
    """What was done after this message, in any branch, and after those that it has replaced.

    A sub-agent has no effects but those of its own calls.
    """
    original = branch.message.replaces and await _find(log, branch.message.replaces)
    types = [MessageCompleted.type, ApprovalRequested.type, ApprovalResolved.type]
    calls: dict[str | None, ToolCall] = {}
    awaiting: dict[str, ToolCall] = {}
    effects, agents = Effects(), set[str | None]()
    async for event in log.scan(types, original.seq if original else branch.seq):
        match payload := event.read_if(MessageCompleted, ApprovalRequested, ApprovalResolved):
            case ApprovalRequested(tool_call_id=str(call_id)) if call_id in calls:
                awaiting[payload.approval_key] = calls[call_id]
            case ApprovalResolved(arguments=dict(edited)) if payload.approval_key in awaiting:
                awaiting[payload.approval_key].arguments = edited
            case MessageCompleted(background=False):
                agents.add(payload.agent)
                calls |= {call.id: call for call in payload.tool_calls}
                call = calls.get(payload.tool_call_id)
                may_have_run = not payload.error or payload.error["code"] == Interrupted.code
                if call and may_have_run and call.name not in agents:
                    effects.calls.append((call, payload))
                elif payload.role == "system" and not call:
                    effects.notices.append(payload.content)
    return effects


async def open_approvals(log: RunLog, branch: Branch) -> list[str]:
    """The keys of the undecided requests for the calls in this branch."""
    messages = branch.conversation.messages.values()
    calls = {call.id for message in messages for call in message.tool_calls}
    conversation = Conversation()
    async for event in log.scan([ApprovalRequested.type, ApprovalResolved.type], branch.seq):
        conversation.apply(event)
    requests = (approval.request for approval in conversation.approvals.values())
    return [request.approval_key for request in requests if request.tool_call_id in calls]


async def message_event(log: RunLog, message_id: str) -> LogEvent | None:
    return next((e for e in await log.named(message_id) if e.type == MessageCompleted.type), None)


async def _find(log: RunLog, key: MessageKey) -> LogEvent | None:
    if key == LAST:
        return await _users_message(log, None)
    if isinstance(key, str):
        return await message_event(log, key)
    async for event in log.scan([MessageCompleted.type], key):
        if (source := event.read(MessageCompleted).source_seq) >= key:
            return event if source == key else None
    return None


async def _users_message(log: RunLog, before: int | None) -> LogEvent | None:
    """The user's latest message in the transcript as it was before this `seq`."""
    while event := await log.latest(TRANSCRIPT_TYPES, before):
        match event.read_if(MessageCompleted, ChatRewound):
            case MessageCompleted(role="user", background=False):
                return event
            case ChatRewound(message_id=message_id):
                return await message_event(log, message_id)
        before = event.seq
    return None


def _not_found(key: MessageKey) -> Conflict:
    if key == LAST:
        return Conflict("The user has sent no message yet.")
    return Conflict(f"The transcript has no message of the user's at or before {key!r:.80}.")
