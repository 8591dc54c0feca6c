"""What AG-UI and the AI SDK share: reading a request from its end, and streaming a turn."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Protocol

import msgspec

from highway_engine.api.sse import HEARTBEAT, EventStream
from highway_engine.chat.client_tools import ClientTool
from highway_engine.chat.reducer import Change, Conversation, TranscriptMessage
from highway_engine.core.errors import Conflict, EngineError, Failure, InvalidInput, describe
from highway_engine.core.values import JsonObject
from highway_engine.service.context import RequestContext
from highway_engine.service.inputs import convert, decode_json
from highway_engine.service.turn_reader import TurnReader


class Envelope(msgspec.Struct, gc=False):
    """The fields that every message has in both protocols."""

    id: str
    role: str


def newest_first(messages: Sequence[msgspec.Raw]) -> Iterator[tuple[Envelope, bytes]]:
    """A request repeats its whole thread, so a message is decoded only once it is reached."""
    for raw in reversed(messages):
        yield decode_json(raw, Envelope, "A message"), bytes(raw)


def message_options(client_tools: list[JsonObject], timezone: object) -> JsonObject:
    convert(client_tools, list[ClientTool], "One of the request's tools")
    options = {"client_tools": client_tools, "timezone": isinstance(timezone, str) and timezone}
    return {name: value for name, value in options.items() if value}


class TurnView(Protocol):
    """Shows one turn to one client. Each method gives the frames to send."""

    async def start(self) -> bytes: ...

    async def update(self, changes: list[Change]) -> bytes: ...

    def finish(self) -> bytes: ...


async def stream_turn(
    ctx: RequestContext,
    begin: Callable[[], Awaitable[tuple[TurnReader, TurnView]]],
    error_frames: Callable[[Failure], bytes],
    on_disconnect: Callable[[], Awaitable[object]] | None = None,
) -> EventStream:
    """Input that is well-formed but cannot be taken gets an error in the protocol's own form."""

    async def refusal(failure: Failure) -> AsyncGenerator[bytes, None]:
        yield error_frames(failure)

    async def frames() -> AsyncGenerator[bytes, None]:
        is_whole = False
        try:
            yield await view.start()
            unsent = b""
            async with aclosing(turn.follow()) as batches:
                async for changes in batches:
                    unsent = HEARTBEAT if changes is None else await view.update(changes)
                    if unsent and not turn.is_done:
                        yield unsent
                        unsent = b""
            await turn.note_caught_up()
            is_whole = True
            yield unsent + view.finish()
        except EngineError as error:  # or a reply that is cut off would look whole
            yield error_frames(describe(error))
        finally:
            if not is_whole:
                await turn.note_cut_off()
            if on_disconnect and not turn.is_done and not ctx.service.watcher.is_closed:
                await on_disconnect()

    try:
        turn, view = await begin()
    except (InvalidInput, Conflict) as error:
        return EventStream(ctx, refusal(describe(error)))
    return EventStream(ctx, frames())


class SentText:
    """How much a client has been sent of the replies that are open there."""

    def __init__(self) -> None:
        self._sent: dict[str, tuple[str, str]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._sent))

    def advance(self, message: TranscriptMessage) -> tuple[str, str]:
        """The thinking and the text that the client lacks. They count as sent from now on."""
        thinking, text = self._sent.get(message.id, ("", ""))
        now = self._sent[message.id] = message.thinking, message.content
        return now[0][len(thinking) :], now[1][len(text) :]

    def forget(self, message_id: str) -> None:
        self._sent.pop(message_id, None)

    def retracted(self, conversation: Conversation) -> list[str]:
        """The replies that no longer begin with what was sent, as after a retried model call."""
        ids = []
        for message_id, (thinking, text) in self._sent.items():
            streaming = conversation.streaming.get(message_id)
            message = streaming or conversation.messages.get(message_id)
            is_kept = message and message.content.startswith(text)
            if not is_kept or (streaming and not streaming.thinking.startswith(thinking)):
                ids.append(message_id)
        return ids
