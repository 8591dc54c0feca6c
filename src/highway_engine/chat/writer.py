"""Writes the conversation's events: every message whole and once, in the log that the user follows.

That is the run's own log or, for a sub-agent, the log of the run at the top of the chat.
Workflow code writes through `ConversationWriter`, and steps through `ReplyStream` and `publish`.
"""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from typing import Any, Self

import msgspec

from highway_engine.chat.events import (
    AgentEvent,
    Channel,
    ChatEnded,
    ChatStarted,
    MessageCompleted,
    MessageDelta,
    MessageDiscarded,
    MessageRefused,
    Role,
    TimezoneIgnored,
    TurnEnded,
    WindowTrimmed,
)
from highway_engine.chat.parts import Attachment, Part, Text, ToolCall, ToolResult
from highway_engine.chat.protocol import TurnResult
from highway_engine.chat.reducer import Conversation
from highway_engine.core.context import Context, Event
from highway_engine.core.errors import EngineError, Failure, describe
from highway_engine.core.events import LogEvent, UpdateReplied, read_payload
from highway_engine.core.pacing import Pace, current_pace
from highway_engine.core.steps import RunningStep, current_step
from highway_engine.core.values import Json

_PUBLISHED = {
    struct.type: struct
    for struct in (MessageDelta, MessageDiscarded, MessageCompleted, WindowTrimmed)
}


class Delta(msgspec.Struct, array_like=True):
    """Tokens of a reply that are not in the log yet."""

    channel: Channel
    text: str


class MessageRef(msgspec.Struct, frozen=True, omit_defaults=True):
    """The id of a message that is about to be written, and the run in whose log it goes."""

    id: str
    run_id: str
    agent: str | None
    background: bool = False

    def delta(self, delta: Delta | None) -> MessageDelta | MessageDiscarded:
        """None discards the deltas so far."""
        if delta is None:
            return MessageDiscarded(self.id, agent=self.agent, background=self.background)
        return MessageDelta(
            self.id, delta.channel, delta.text, agent=self.agent, background=self.background
        )

    def completed(self, role: Role, parts: Iterable[Part], **fields: Any) -> MessageCompleted:
        """The message in its stored form. `fields` are other fields of `MessageCompleted`."""
        event = MessageCompleted(
            self.id, role, "", agent=self.agent, background=self.background, **fields
        )
        for part in parts:
            match part:
                case Text(text):
                    event.content += text
                case Attachment():
                    event.attachments.append(part)
                case ToolCall():
                    event.tool_calls.append(part)
                case ToolResult(call_id, name, content):
                    event.tool_call_id, event.name, event.content = call_id, name, content
        return event


class ConversationWriter:
    """Writes a conversation from workflow code.

    A sub-agent gives its name as `agent`, and the run at the top of the chat as `run_id`.
    """

    def __init__(
        self,
        ctx: Context,
        agent: str | None = None,
        run_id: str | None = None,
        *,
        background: bool = False,
    ) -> None:
        self._ctx = ctx
        self._background = background
        self.agent = agent
        self.run_id = run_id or ctx.run_id

    def start_chat(self, agents: list[str]) -> None:
        self._ctx.log(ChatStarted(agents))

    def end_chat(self) -> None:
        self._ctx.log(ChatEnded())

    def end_turn(
        self, result: TurnResult, update_ids: Iterable[int], *, is_last: bool, can_retry: bool
    ) -> None:
        """Reply to the updates that the turn has answered, and mark its end."""
        for update_id in update_ids:
            self._ctx.log(UpdateReplied(update_id, result.as_update_result()))
        self._ctx.log(TurnEnded(result.status, is_last, result.agent, can_retry))

    def new_message(self) -> MessageRef:
        return MessageRef(self._ctx.uuid().hex, self.run_id, self.agent, self._background)

    async def write(self, *events: AgentEvent) -> None:
        if self.run_id == self._ctx.run_id:
            for event in events:
                self._ctx.log(event)
            return
        tagged = [(event.type, event) for event in events]
        await self._ctx.step(
            "publish", _publish_tagged, self.run_id, tagged, kind="internal", logged_input=None
        )

    def write_user_message(
        self,
        text: str,
        source_seq: int,
        attachments: Iterable[Attachment] = (),
        replaces: str | None = None,
    ) -> str:
        """Return its id. A sub-agent's goes in its own log, as the chat's log has it already."""
        parts: list[Part] = [Text(text), *attachments]
        message = self.new_message().completed(
            "user", parts, source_seq=source_seq, replaces=replaces
        )
        self._ctx.log(message)
        return message.message_id

    async def write_notice(
        self, text: str, error: Failure | None = None, call_id: str | None = None
    ) -> None:
        """A message from the engine, for what the user must learn whatever the model tells them.

        `call_id` names the call whose late outcome this is.
        """
        ref = self.new_message()
        await self.write(ref.completed("system", [Text(text)], error=error, tool_call_id=call_id))

    async def write_window_trimmed(self, *, dropped: int = 0, clipped: int = 0) -> None:
        await self.write(
            WindowTrimmed(dropped, clipped, agent=self.agent, background=self._background)
        )

    def write_timezone_ignored(self, asked: str, timezone: str) -> None:
        message = (
            f"'{asked}' is no time zone that this server knows, so dates stay in {timezone}. "
            "Use one like Europe/Paris."
        )
        self._ctx.log(TimezoneIgnored(asked, timezone, message))

    async def refuse(self, user_message: Event, error: EngineError) -> None:
        failure = describe(error)
        self._ctx.log(MessageRefused(user_message.message.id, failure))
        await user_message.reply(TurnResult("failed", str(error), error=failure).as_update_result())

    async def streamed_text(self, message: MessageRef) -> str:
        """The text that the user has seen of a reply whose step was cancelled."""
        return await self._ctx.step("read_pieces", _streamed_text, message, kind="internal")


class ReplyStream:
    """Writes a reply's deltas from within a step. Its `Pace` decides how many tokens each gets."""

    def __init__(self, message: MessageRef) -> None:
        self._message = message
        self._step = current_step()
        self._pace = Pace(self._send)
        self._writing: asyncio.Future[None] | None = None
        self.unsent: list[Delta | None] = []
        """Return what is left at the end with the step's result, which saves a commit."""

    async def __aenter__(self) -> Self:
        self._outer_pace = current_pace.set(self._pace)
        if self._step.attempt > 1:
            self.discard()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        current_pace.reset(self._outer_pace)
        self._pace.close()
        if self._writing and kind is asyncio.CancelledError:
            self._writing.cancel()
        elif self._writing:
            await self._writing  # deltas taken from `unsent` must reach the log

    def add(self, channel: Channel, text: str) -> None:
        if self.unsent and (last := self.unsent[-1]) and last.channel == channel:
            last.text += text
        else:
            self.unsent.append(Delta(channel, text))
            self._pace.request()

    def discard(self) -> None:
        self.unsent = [None]
        self._pace.request()

    def _send(self, _: object = None) -> None:
        """One write at a time. While the log is slow, tokens gather in `unsent`."""
        if not self._pace.has_unsent:
            return
        if self._writing and not self._writing.done():
            self._writing.remove_done_callback(self._send)
            self._writing.add_done_callback(self._send)
        elif not (self._writing and self._writing.exception()):  # which `__aexit__` raises
            delta = self._message.delta(self.unsent.pop(0))
            self._pace.has_unsent = bool(self.unsent)
            self._writing = asyncio.ensure_future(emit(self._step, self._message.run_id, delta))
            self._pace.count(self._writing)
            self._send()


def emit(step: RunningStep, run_id: str, payload: AgentEvent) -> Awaitable[None]:
    """Add an event to a run's log from within a step. Each attempt adds its own."""
    event = LogEvent.new(payload)
    return step.emit(event) if run_id == step.run.id else step.services.publish(run_id, event)


async def publish(run_id: str, events: Sequence[AgentEvent]) -> None:
    """Add events to a run's log from within a step: once, however often the step is retried."""
    step = current_step()
    for number, event in enumerate(events):
        key = f"{step.idempotency_key}:{number}"
        await step.services.publish(run_id, LogEvent.new(event), key=key)


async def _publish_tagged(run_id: str, events: list[tuple[str, Json]]) -> None:
    """On Temporal a step's arguments arrive as JSON, so each event comes with its type."""
    await publish(run_id, [read_payload(_PUBLISHED[type], payload) for type, payload in events])


async def _streamed_text(message: MessageRef) -> str:
    conversation = Conversation()
    for event in await current_step().services.events_about(message.run_id, message.id):
        conversation.apply(event)
    reply = conversation.streaming.get(message.id)
    return reply.content if reply else ""
