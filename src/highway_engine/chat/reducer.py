"""Folds a run's events into the state of its conversation.

Every reader of a conversation goes through `Conversation`, so only this module knows how to read
logs that were written before `chat_ended` and an approval's `tool_call_id` existed.
"""

from collections.abc import AsyncIterable
from typing import Self, TypeAlias

import msgspec

from highway_engine.chat.events import (
    ChatEnded,
    ChatGivenBack,
    ChatRewound,
    ChatStarted,
    ChatTakenOver,
    ClientToolRequested,
    MessageCompleted,
    MessageDelta,
    MessageDiscarded,
    ModelRetrying,
    Role,
    ToolProgress,
    TurnEnded,
)
from highway_engine.chat.parts import Attachment, Part, Text, Thinking, ToolCall, ToolResult
from highway_engine.chat.protocol import (
    CHAT_MESSAGES,
    CHAT_VARIABLES,
    CLIENT_TOOL_RESULTS,
    REGENERATE,
    RETRY_TURN,
    STOP,
    USER_MESSAGE,
)
from highway_engine.core.errors import Failure
from highway_engine.core.events import (
    ApprovalRequested,
    ApprovalResolved,
    LogEvent,
    Payload,
    UpdateReceived,
    UpdateReplied,
    VariableSet,
    WaitCancelled,
    WaitCompleted,
    WaitStarted,
    WorkflowCancelled,
    WorkflowCompleted,
    WorkflowFailed,
)
from highway_engine.core.values import JsonObject

RunEnd: TypeAlias = WorkflowCompleted | WorkflowFailed | WorkflowCancelled

_STREAM = (MessageDelta, MessageDiscarded, ModelRetrying, ToolProgress)
_CHAT_BOUNDS = (ChatStarted, ChatEnded, WaitStarted, WaitCompleted, WaitCancelled)
_TURNS = (
    MessageCompleted,
    ChatRewound,
    ChatTakenOver,
    ChatGivenBack,
    ClientToolRequested,
    TurnEnded,
    UpdateReceived,
    UpdateReplied,
    ApprovalRequested,
    ApprovalResolved,
    VariableSet,
    WorkflowCompleted,
    WorkflowFailed,
    WorkflowCancelled,
)
_STRUCTS: dict[str, type[Payload]] = {
    struct.type: struct for struct in (*_STREAM, *_CHAT_BOUNDS, *_TURNS)
}

TRANSCRIPT_TYPES = [MessageCompleted.type, ChatRewound.type]
"""The types of event that `Conversation.messages` depends on."""
CHAT_BOUND_TYPES = [struct.type for struct in _CHAT_BOUNDS]
"""The types of event that `Conversation.chat_has_ended` depends on."""
TURN_TYPES = [struct.type for struct in _TURNS]
"""The types that everything else depends on, except for replies that are still streaming."""
STREAM_TYPES = [struct.type for struct in _STREAM]


class TranscriptMessage(msgspec.Struct):
    id: str
    role: Role
    parts: list[Part]
    agent: str | None = None
    stopped: bool = False
    error: Failure | None = None
    client_id: str | None = None
    """The `id` that a client sent with a user's message, if any."""
    staff: str | None = None
    """The name of the person who wrote it in the agent's place."""

    @classmethod
    def of(cls, event: MessageCompleted) -> Self:
        parts: list[Part]
        if event.role == "tool":
            parts = [ToolResult(event.tool_call_id or "", event.name or "", event.content)]
        else:
            parts = [Text(event.content), *event.tool_calls]
        parts += event.attachments
        message = cls(event.message_id, event.role, parts, event.agent, event.stopped, event.error)
        message.staff = event.staff
        return message

    @property
    def public_id(self) -> str:
        """The id by which front ends know it."""
        return self.client_id or self.id

    @property
    def thinking(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Thinking)])

    @property
    def content(self) -> str:
        """Its text, or a tool's result."""
        if result := self.tool_result:
            return result.content
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def attachments(self) -> list[Attachment]:
        return [part for part in self.parts if isinstance(part, Attachment)]

    @property
    def tool_result(self) -> ToolResult | None:
        return next((part for part in self.parts if isinstance(part, ToolResult)), None)

    def as_json(self) -> JsonObject:
        """The message as the `history` query shows it."""
        result = self.tool_result
        optional = {
            "tool_calls": msgspec.to_builtins(self.tool_calls),
            "tool_call_id": result and result.tool_call_id,
            "name": result and result.name,
            "attachments": msgspec.to_builtins(self.attachments),
            "stopped": self.stopped,
            "error": self.error,
            "agent": self.agent,
            "staff": self.staff,
        }
        present = {name: value for name, value in optional.items() if value}
        return {"role": self.role, "content": self.content, **present}


class MessageAdded(msgspec.Struct):
    """A message has joined the transcript."""

    message: TranscriptMessage
    streamed: str
    """The text of the deltas that came before. A reader that joined late has missed some."""


class OpenApproval(msgspec.Struct):
    request: ApprovalRequested
    tool_call_ids: list[str]
    """The call that waits for it, if that is in this conversation.

    An older log may leave a choice between identical calls, and then all of them are listed.
    """


Change: TypeAlias = MessageAdded | Payload


class Conversation:
    """A run's conversation, as of the events that have been applied.

    A reader may start anywhere in the log and leave out any types. The state then reflects only
    the events that it did apply.
    """

    def __init__(self) -> None:
        self.messages: dict[str, TranscriptMessage] = {}
        """The transcript, by message id."""
        self.streaming: dict[str, TranscriptMessage] = {}
        """The replies that have deltas and are not complete yet."""
        self.queued: dict[int, TranscriptMessage] = {}
        """Messages with a `client_id` that the agent has not taken yet, by their update's `seq`."""
        self.approvals: dict[str, OpenApproval] = {}
        self.client_calls: dict[str, ClientToolRequested] = {}
        """The calls that wait for the client's result, by their id."""
        self.variables: JsonObject = {}
        """The chat's `summary` and `tool_data`."""
        self.failed_reply: TranscriptMessage | None = None
        """The latest reply, if it reports an error that the agent did not recover from."""
        self.last_turn: TurnEnded | None = None
        self.staff: str | None = None
        """The name of the person who has taken the chat over."""
        self.chat_has_ended = False
        """An agent has finished its chat, and no other has started one."""
        self.run_end: RunEnd | None = None
        self._call_ids: set[str] = set()
        self._open_calls: dict[str, ToolCall] = {}
        self._unanswered: set[int] = set()
        self._in_turn = False
        self._logs_chat_bounds = False
        self._is_listening = False

    @classmethod
    async def of(cls, events: AsyncIterable[LogEvent]) -> Self:
        conversation = cls()
        async for event in events:
            conversation.apply(event)
        return conversation

    @property
    def is_busy(self) -> bool:
        """Whether the agent has more to say before it needs the user."""
        return self.run_end is None and (self._in_turn or bool(self._unanswered))

    @property
    def approvals_for_user(self) -> list[OpenApproval]:
        """Those that need a role are for staff, and the chat goes on meanwhile."""
        return [approval for approval in self.approvals.values() if not approval.request.role]

    @property
    def waits_for_user(self) -> bool:
        """Whether a turn has paused for a decision, or for a tool that runs in the client."""
        is_paused = self.last_turn is not None and self.last_turn.status == "waiting"
        return is_paused and bool(self.approvals_for_user or self.client_calls)

    @property
    def is_listening(self) -> bool:
        """Whether an agent is known to take the user's messages."""
        if self.run_end or self.chat_has_ended:
            return False
        return self._logs_chat_bounds or self.last_turn is not None

    def with_queued(self) -> list[TranscriptMessage]:
        """The transcript as the user has seen it grow."""
        return [*self.messages.values(), *self.queued.values()]

    def user_message_ids(self) -> list[str]:
        return [message.public_id for message in self.with_queued() if message.role == "user"]

    def messages_after(self, public_id: str | None) -> list[TranscriptMessage] | None:
        """What follows a message in the transcript, or None if it is not there."""
        later: list[TranscriptMessage] = []
        for message in reversed(self.messages.values()):
            if message.public_id == public_id:
                return later[::-1]
            later.append(message)
        return None

    def history(self) -> list[JsonObject]:
        return [message.as_json() for message in self.messages.values()]

    def apply(self, event: LogEvent) -> Change | None:
        """Take the next event, and return what a live view needs to show it.

        That is `MessageAdded` for `message_completed`, and the typed payload for other events.
        It is None for a repeated message, and for an event that is no part of a conversation.
        """
        struct = _STRUCTS.get(event.type)
        payload = event.read_if(struct) if struct else None
        match payload:
            case MessageDelta():
                self._add_delta(payload)
            case MessageDiscarded():
                self.streaming.pop(payload.message_id, None)
            case MessageCompleted():
                return self._add_message(payload)
            case UpdateReceived() if payload.name == USER_MESSAGE:
                self._receive(event.seq, payload)
            case UpdateReceived() if payload.name in (CLIENT_TOOL_RESULTS, REGENERATE, RETRY_TURN):
                self._unanswered.add(event.seq)
            case ClientToolRequested():
                self.client_calls[payload.tool_call_id] = payload
            case ChatRewound():
                self._rewind(payload)
            case ChatTakenOver():
                self.staff = payload.staff
            case ChatGivenBack():
                self.staff, self._in_turn = None, payload.answers
            case UpdateReplied():
                self._unanswered.discard(payload.update_id)
                self.queued.pop(payload.update_id, None)  # it was refused
            case VariableSet():
                if payload.name not in CHAT_VARIABLES:
                    return None
                self.variables[payload.name] = payload.value
            case ApprovalRequested():
                approval = OpenApproval(payload, self._calls_waiting_for(payload))
                self.approvals[payload.approval_key] = approval
            case ApprovalResolved():
                self._resolve(self.approvals.pop(payload.approval_key, None))
            case TurnEnded():
                self._end_turn(payload)
            case ChatStarted() | ChatEnded():
                self.chat_has_ended, self._logs_chat_bounds = isinstance(payload, ChatEnded), True
                self.staff = None
            case WaitStarted() | WaitCompleted() | WaitCancelled() if not self._logs_chat_bounds:
                self._infer_chat_end(payload)
            case WorkflowCompleted() | WorkflowFailed() | WorkflowCancelled():
                self.run_end = payload
                self.approvals.clear()
                self.client_calls.clear()
        return payload

    def _add_delta(self, delta: MessageDelta) -> None:
        reply = self.streaming.get(delta.message_id)
        if reply is None:
            reply = TranscriptMessage(delta.message_id, "assistant", [], delta.agent)
            self.streaming[reply.id] = reply
        kind = Text if delta.channel == "text" else Thinking
        if reply.parts and isinstance(last := reply.parts[-1], kind):
            last.text += delta.text
        else:
            reply.parts.append(kind(delta.text))

    def _add_message(self, event: MessageCompleted) -> MessageAdded | None:
        streamed = self.streaming.pop(event.message_id, None)
        if event.message_id in self.messages:
            return None
        message = self.messages[event.message_id] = TranscriptMessage.of(event)
        if streamed:
            message.parts[:0] = [part for part in streamed.parts if isinstance(part, Thinking)]
        if event.role == "user":
            self._in_turn = not event.imported
            if queued := self.queued.pop(event.source_seq, None):
                message.client_id = queued.client_id
        elif event.role == "assistant":
            self.failed_reply = message if message.error else None
            self._call_ids |= {call.id for call in event.tool_calls}
            self._open_calls |= {call.id: call for call in event.tool_calls}
        elif event.tool_call_id:
            self._open_calls.pop(event.tool_call_id, None)
            if self.client_calls.pop(event.tool_call_id, None) and not self.client_calls:
                self._in_turn |= not self.approvals
        return MessageAdded(message, streamed.content if streamed else "")

    def _rewind(self, rewound: ChatRewound) -> None:
        """If this reader has not seen the message, then all that it has seen follows it."""
        dropped = []
        while self.messages and next(reversed(self.messages)) != rewound.message_id:
            dropped.append(self.messages.popitem()[1])
        if rewound.edited:
            self.messages.pop(rewound.message_id, None)
        self.messages |= {each.id: each for each in reversed(dropped) if each.id in rewound.kept}
        self.failed_reply, self._in_turn = None, True

    def _receive(self, seq: int, update: UpdateReceived) -> None:
        self._unanswered.add(seq)
        match update.payload:
            case {"id": str(id), "message": str(text)}:
                self.queued[seq] = TranscriptMessage(id, "user", [Text(text)], client_id=id)

    def _resolve(self, approval: OpenApproval | None) -> None:
        """No turn follows the decision on what a workflow has asked beside an idle chat."""
        turn = self.last_turn
        is_idle = turn is not None and turn.status != "waiting" and not turn.is_last
        if approval and approval.request.role:  # its turn, if any, is nobody's to wait for
            return
        self._in_turn |= not is_idle or (
            approval is not None and approval.request.kind != "workflow"
        )

    def _end_turn(self, turn: TurnEnded) -> None:
        self.last_turn = turn
        # The approval that the turn paused for may have been decided before this was logged.
        self._in_turn = turn.status == "waiting" and not self.waits_for_user
        if turn.status != "failed":
            self.failed_reply = None

    def _calls_waiting_for(self, request: ApprovalRequested) -> list[str]:
        if call_id := request.tool_call_id:
            return [call_id] if call_id in self._call_ids else []  # or it is a child workflow's
        if request.kind == "workflow":
            return []
        # An older log does not name the call, but the approval shows its tool and its arguments.
        return [
            call.id
            for call in self._open_calls.values()
            if request.approval_data == {"tool": call.name, "arguments": call.arguments}
        ]

    def _infer_chat_end(self, wait: WaitStarted | WaitCompleted | WaitCancelled) -> None:
        """An older log has no `chat_ended`, but shows for how long the agent was listening.

        It waited for all of the chat's messages, and after `end_chat` only for `stop`. Between
        two such waits it seems to have ended, but a run never goes to sleep there.
        """
        names = tuple(wait.wait_id.rpartition(":")[0].split("|"))
        if names == CHAT_MESSAGES or (self._is_listening and names == (STOP,)):
            self.chat_has_ended = not isinstance(wait, WaitStarted)
            self._is_listening = not isinstance(wait, WaitCancelled)
