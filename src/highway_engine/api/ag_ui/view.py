"""Shows a turn as AG-UI's events."""

from collections.abc import Iterable
from itertools import dropwhile

import msgspec
from ag_ui import core as ag_ui
from ag_ui.encoder import EventEncoder

from highway_engine.api.ag_ui.schema import BOOKMARK, AguiInput, Bookmark
from highway_engine.api.turns import SentText, newest_first
from highway_engine.chat.events import ChatRewound, ModelRetrying, ToolProgress
from highway_engine.chat.parts import Attachment, ToolCall
from highway_engine.chat.reducer import Change, OpenApproval, TranscriptMessage
from highway_engine.core.errors import Failure
from highway_engine.core.events import VariableSet, WorkflowCancelled, WorkflowCompleted
from highway_engine.core.values import JsonObject
from highway_engine.service.operations.conversation import TurnInput
from highway_engine.service.turn_reader import TurnReader

_ENCODER = EventEncoder()


class AguiView:
    """Sends one client the difference between the conversation and what it has."""

    def __init__(self, turn: TurnReader, request: AguiInput, sent: TurnInput) -> None:
        self._turn = turn
        self._request = request
        self._client_ids = {message.id for message in sent.messages}
        self._client_results = {result.tool_call_id for result in sent.client_results}
        self._last_user_id = sent.messages[-1].id if sent.messages else sent.previous_id
        self._first_user_id = _first_user_id(request.messages)
        self._seen_seq = sent.seen_seq or 0
        self._previous_id = sent.previous_id
        self._shown: set[str] = set()
        self._sent = SentText()
        self._open_texts: set[str] = set()
        self._open_thinking: set[str] = set()

    async def start(self) -> bytes:
        turn, request = self._turn, self._request
        started = ag_ui.RunStartedEvent(
            thread_id=request.thread_id,
            run_id=request.run_id,
            protocol_version=ag_ui.PROTOCOL_VERSION,
            metadata={"workflowRunId": turn.run_id},
        )
        if not turn.has_recalled:
            await turn.recall_open_items()
        self._shown = set(turn.conversation.messages)
        snapshot = b"" if turn.has_new_input and not self._lacks_any() else await self._snapshot()
        events = [self._state(), *self._new_events()]
        return _frames([started]) + snapshot + _frames(events)

    async def update(self, changes: list[Change]) -> bytes:
        if self._turn.is_rewinding:
            return b""
        frames = b""
        retracted = self._sent.retracted(self._turn.conversation)
        if retracted or any(isinstance(change, ChatRewound) for change in changes):
            # The protocol cannot take text back, other than by a snapshot without it.
            frames = _frames(self._close_all()) + await self._snapshot()
        last_user_id, events = self._last_user_id, self._new_events()
        for change in changes:
            if isinstance(change, ToolProgress | ModelRetrying):
                events.append(
                    ag_ui.CustomEvent(name=change.type, value=msgspec.to_builtins(change))
                )
        has_new_state = frames or last_user_id != self._last_user_id
        if has_new_state or any(isinstance(change, VariableSet) for change in changes):
            events.append(self._state())
        return frames + _frames(events)

    def finish(self) -> bytes:
        self._seen_seq, conversation = self._turn.seq, self._turn.conversation
        closing = _frames([*self._close_all(), self._state()])
        if error := self._turn.error:
            return closing + error_frames(error)
        end, last_turn = conversation.run_end, conversation.last_turn
        outcome: ag_ui.RunFinishedOutcome
        if approvals := conversation.approvals_for_user:
            outcome = ag_ui.RunFinishedInterruptOutcome(interrupts=[*map(_interrupt, approvals)])
        elif isinstance(end, WorkflowCancelled) or (
            not end and last_turn and last_turn.status == "stopped"
        ):
            outcome = ag_ui.RunFinishedCancelledOutcome()
        else:
            pending = list(conversation.client_calls) or None
            outcome = ag_ui.RunFinishedSuccessOutcome(pending_tool_call_ids=pending)
        finished = ag_ui.RunFinishedEvent(
            thread_id=self._request.thread_id,
            run_id=self._request.run_id,
            outcome=outcome,
            result=end.output if isinstance(end, WorkflowCompleted) else None,
        )
        return closing + _frames([finished])

    def _lacks_any(self) -> bool:
        """Whether the agent has replied since a client with earlier messages last listened."""
        later = self._turn.conversation.messages_after(self._previous_id) or []
        missing = {m.id for m in later if m.role == "assistant" and _has_content(m)}
        for envelope, _ in newest_first(self._request.messages) if missing else ():
            missing.discard(envelope.id)
            if envelope.id == self._previous_id:
                break
        return bool(missing)

    async def _snapshot(self) -> bytes:
        """All messages. Those before the turns in question are the client's own, sent back."""
        turn, theirs = self._turn, self._request.messages
        ids = [envelope.id for envelope, _ in newest_first(theirs)][::-1]
        index = {message_id: number for number, message_id in enumerate(ids)}

        def from_shared() -> list[TranscriptMessage]:
            messages = turn.conversation.with_queued()
            return [*dropwhile(lambda m: m.role != "user" or m.public_id not in index, messages)]

        if not from_shared():
            await turn.recall_from(self._previous_id)
        ours = from_shared()
        kept = theirs[: index[ours[0].public_id]] if ours else []
        if not any(envelope.role == "user" for envelope, _ in newest_first(kept)):
            await turn.recall_all()  # the client may have only the end of the thread
            kept, ours = [], turn.conversation.with_queued()
        self._shown = set(turn.conversation.messages)
        for message in filter(_has_content, ours):
            if message.role == "user":
                self._last_user_id = message.public_id
                self._client_ids.add(message.public_id)
            if message.attachments and message.public_id in index:  # it has the files' contents
                kept.append(theirs[index[message.public_id]])
            else:
                kept.append(msgspec.Raw(_message(message).model_dump_json(by_alias=True)))
        self._first_user_id = _first_user_id(kept)
        snapshot = {"type": ag_ui.EventType.MESSAGES_SNAPSHOT, "messages": kept}
        return b"data: %b\n\n" % msgspec.json.format(msgspec.json.encode(snapshot), indent=-1)

    def _state(self) -> ag_ui.BaseEvent:
        bookmark = Bookmark(self._first_user_id, self._last_user_id, self._seen_seq)
        state = self._turn.conversation.variables | {BOOKMARK: msgspec.to_builtins(bookmark)}
        return ag_ui.StateSnapshotEvent(snapshot=state)

    def _new_events(self) -> list[ag_ui.BaseEvent]:
        conversation, events = self._turn.conversation, []
        for message in conversation.messages.values():
            if message.id not in self._shown:
                self._shown.add(message.id)
                events += self._complete(message)
        for message in conversation.streaming.values():
            events += self._stream(message)
        return events

    def _complete(self, message: TranscriptMessage) -> list[ag_ui.BaseEvent]:
        if result := message.tool_result:
            if result.tool_call_id in self._client_results:
                return []
            return [
                ag_ui.ToolCallResultEvent(
                    message_id=message.id, tool_call_id=result.tool_call_id, content=result.content
                )
            ]
        if message.role == "user":
            if message.public_id in self._client_ids:
                return []
            self._last_user_id = message.public_id if message.content else self._last_user_id
        events = self._stream(message) + self._close(message.public_id)
        for call in message.tool_calls:
            events += [
                ag_ui.ToolCallStartEvent(
                    tool_call_id=call.id, tool_call_name=call.name, parent_message_id=message.id
                ),
                ag_ui.ToolCallArgsEvent(tool_call_id=call.id, delta=_arguments(call)),
                ag_ui.ToolCallEndEvent(tool_call_id=call.id),
            ]
        self._sent.forget(message.id)
        return events

    def _stream(self, message: TranscriptMessage) -> list[ag_ui.BaseEvent]:
        id, (thinking, text) = message.public_id, self._sent.advance(message)
        events: list[ag_ui.BaseEvent] = []
        if thinking:
            thinking_id = f"{id}-thinking"
            if id not in self._open_thinking:
                self._open_thinking.add(id)
                events.append(ag_ui.ReasoningStartEvent(message_id=thinking_id))
                events.append(ag_ui.ReasoningMessageStartEvent(message_id=thinking_id))
            events.append(
                ag_ui.ReasoningMessageContentEvent(message_id=thinking_id, delta=thinking)
            )
        if text and message.role != "tool":
            events += self._close_thinking(id)
            if id not in self._open_texts:
                self._open_texts.add(id)
                events.append(
                    ag_ui.TextMessageStartEvent(
                        message_id=id, role=message.role, name=message.staff or message.agent
                    )
                )
            events.append(ag_ui.TextMessageContentEvent(message_id=id, delta=text))
        return events

    def _close_all(self) -> list[ag_ui.BaseEvent]:
        open_ids, self._sent = list(self._sent), SentText()
        return [event for message_id in open_ids for event in self._close(message_id)]

    def _close(self, message_id: str) -> list[ag_ui.BaseEvent]:
        events = self._close_thinking(message_id)
        if message_id in self._open_texts:
            self._open_texts.remove(message_id)
            events.append(ag_ui.TextMessageEndEvent(message_id=message_id))
        return events

    def _close_thinking(self, message_id: str) -> list[ag_ui.BaseEvent]:
        if message_id not in self._open_thinking:
            return []
        self._open_thinking.remove(message_id)
        ends = ag_ui.ReasoningMessageEndEvent, ag_ui.ReasoningEndEvent
        return [end(message_id=f"{message_id}-thinking") for end in ends]


def error_frames(error: Failure) -> bytes:
    return _frames([ag_ui.RunErrorEvent(message=error["message"], code=error["code"])])


def _frames(events: Iterable[ag_ui.BaseEvent]) -> bytes:
    return "".join(map(_ENCODER.encode, events)).encode()


def _first_user_id(messages: list[msgspec.Raw]) -> str | None:
    oldest_first = (envelope for envelope, _ in newest_first(messages[::-1]))
    return next((envelope.id for envelope in oldest_first if envelope.role == "user"), None)


def _has_content(message: TranscriptMessage) -> bool:
    return bool(message.content or message.tool_calls or message.attachments)


def _message(message: TranscriptMessage) -> ag_ui.Message:
    id, text = message.public_id, message.content
    if result := message.tool_result:
        return ag_ui.ToolMessage(id=id, content=text, tool_call_id=result.tool_call_id)
    if message.role == "system":
        return ag_ui.SystemMessage(id=id, content=text)
    if message.role == "user":
        files = [_file_part(file) for file in message.attachments]
        parts = [ag_ui.TextPart(text=text), *files] if text else files
        return ag_ui.UserMessage(id=id, content=parts if files else text)
    calls = [
        ag_ui.ToolCall(id=c.id, function=ag_ui.FunctionCall(name=c.name, arguments=_arguments(c)))
        for c in message.tool_calls
    ]
    return ag_ui.AssistantMessage(
        id=id, content=text, name=message.staff or message.agent, tool_calls=calls or None
    )


def _file_part(file: Attachment) -> ag_ui.ContentPart:
    source = ag_ui.FileSource(value=file.file_id, mime_type=file.media_type)
    part = ag_ui.ImagePart if file.is_image else ag_ui.DocumentPart
    return part(source=source, metadata={"filename": file.name})


def _arguments(call: ToolCall) -> str:
    return msgspec.json.encode(call.arguments).decode()


def _interrupt(approval: OpenApproval) -> ag_ui.Interrupt:
    request, call_ids = approval.request, approval.tool_call_ids
    answer: JsonObject = {"approved": {"type": "boolean"}, "comment": {"type": "string"}}
    if request.arguments_schema is not None:
        answer["arguments"] = request.arguments_schema
    return ag_ui.Interrupt(
        id=request.approval_key,
        reason="tool_call" if call_ids else "confirmation",
        message=str(request.description or request.title),
        tool_call_id=call_ids[0] if len(call_ids) == 1 else None,
        response_schema={"type": "object", "properties": answer, "required": ["approved"]},
        expires_at=msgspec.to_builtins(request.expires_at),
        metadata={} if request.approval_data is None else {"approvalData": request.approval_data},
    )
