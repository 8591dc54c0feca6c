"""The transcript: every message, whole and once, in the log that the user is watching.

That is the run's own log or, for a sub-agent, the log of the run at the top of the chat.
"""

import asyncio
from typing import Self

import msgspec

from highway_engine.core.context import Context
from highway_engine.core.errors import Failure
from highway_engine.core.events import Entry, EventType
from highway_engine.core.steps import current_step
from highway_engine.core.values import JsonObject
from highway_engine.llm import Channel

WINDOW_TRIMMED = "window_trimmed"
TURN_ENDED = "turn_ended"

COALESCE_SECONDS = 0.025


class Line(msgspec.Struct):
    """One event of the conversation."""

    type: str
    payload: JsonObject

    @property
    def message_id(self) -> str | None:
        return self.payload.get("message_id")

    @property
    def entry(self) -> Entry:
        return Entry.of(self.type, self.payload, self.message_id)


class Piece(msgspec.Struct, array_like=True):
    channel: Channel
    text: str


class Slot(msgspec.Struct, frozen=True, omit_defaults=True):
    """The place of one message in the transcript."""

    id: str
    run_id: str
    agent: str | None
    """The sub-agent that the message belongs to."""
    background: bool = False
    """Its agent works for the workflow's code, so it is no part of a chat with a user."""

    def piece(self, piece: Piece | None) -> Line:
        """None takes back the pieces so far."""
        if piece is None:
            return self._line(EventType.MESSAGE_DISCARDED)
        return self._line(EventType.MESSAGE_DELTA, channel=piece.channel, text=piece.text)

    def completed(self, role: str, content: str, **fields: object) -> Line:
        """Fields with nothing to say are left out."""
        said = {name: value for name, value in fields.items() if value}
        return self._line(EventType.MESSAGE_COMPLETED, role=role, content=content, **said)

    def _line(self, type: str, **fields: object) -> Line:
        return Line(type, {"message_id": self.id, **fields, **_origin(self.agent, self.background)})


def _origin(agent: str | None, background: bool) -> JsonObject:
    fields = {"agent": agent, "background": background}
    return {name: value for name, value in fields.items() if value}


class Transcript:
    """The transcript as workflow code writes it."""

    def __init__(
        self,
        ctx: Context,
        agent: str | None = None,
        run_id: str | None = None,
        *,
        background: bool = False,
    ) -> None:
        self._ctx = ctx
        self.background = background
        self.agent = agent
        self.run_id = run_id or ctx.run_id

    def new_slot(self) -> Slot:
        return Slot(self._ctx.uuid().hex, self.run_id, self.agent, self.background)

    async def write(self, *lines: Line) -> None:
        if self.run_id != self._ctx.run_id:
            await self._ctx.step(
                "publish", publish, self.run_id, list(lines), kind="internal", logged_input=None
            )
            return
        for line in lines:
            self._record(line)

    def write_user_message(self, text: str, seq: int) -> None:
        """Always in the run's own log: a sub-agent's come from a chat that has them already."""
        self._record(self.new_slot().completed("user", text, source_seq=seq))

    async def write_notice(self, text: str, error: Failure | None = None) -> None:
        """Something that the user must learn from the engine, whatever the model makes of it."""
        await self.write(self.new_slot().completed("system", text, error=error))

    async def write_trim(self, *, dropped: int = 0, clipped: int = 0) -> None:
        counts = {"dropped_messages": dropped, "clipped_messages": clipped}
        await self.write(Line(WINDOW_TRIMMED, counts | _origin(self.agent, self.background)))

    async def text_shown(self, slot: Slot) -> str:
        """What the user has seen of a reply that was cut short."""
        return await self._ctx.step("read_pieces", _text_shown, slot, kind="internal")

    def _record(self, line: Line) -> None:
        self._ctx.record(line.type, line.payload, name=line.message_id)


class Stream:
    """A reply as a step writes it, a few tokens to a piece."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._step = current_step()
        self._sender: asyncio.Task[None] | None = None
        self._sending = asyncio.Lock()
        self.unsent: list[Piece | None] = []
        """What is left at the end travels with the step's result, which saves a commit."""

    async def __aenter__(self) -> Self:
        if self._step.attempt > 1:
            self.discard()
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._sender is None:
            return
        try:
            if kind is not asyncio.CancelledError:
                await self._sending.acquire()  # what has left `unsent` must reach the log
        finally:
            self._sender.cancel()
            self._sender = None  # its traceback leads back here, and would keep the step in memory

    def add(self, channel: Channel, text: str) -> None:
        if self.unsent and (last := self.unsent[-1]) and last.channel == channel:
            last.text += text
        else:
            self.unsent.append(Piece(channel, text))
        self._send_soon()

    def discard(self) -> None:
        self.unsent = [None]
        self._send_soon()

    def _send_soon(self) -> None:
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_pieces())

    async def _send_pieces(self) -> None:
        while self.unsent:
            await asyncio.sleep(COALESCE_SECONDS)
            async with self._sending:
                pieces, self.unsent = self.unsent, []
                for piece in pieces:
                    await self._send(self._slot.piece(piece).entry)

    async def _send(self, entry: Entry) -> None:
        if self._slot.run_id == self._step.run.id:
            await self._step.emit(entry)
        else:
            await self._step.services.publish(self._slot.run_id, entry)


async def publish(run_id: str, lines: list[Line]) -> None:
    """Add lines to a log from within a step: once, however often the step is tried."""
    step = current_step()
    for number, line in enumerate(lines):
        await step.services.publish(run_id, line.entry, key=f"{step.idempotency_key}:{number}")


async def _text_shown(slot: Slot) -> str:
    pieces: list[str] = []
    for entry in await current_step().services.entries_about(slot.run_id, slot.id):
        if entry.type == EventType.MESSAGE_DISCARDED:
            pieces.clear()
        elif entry.type == EventType.MESSAGE_DELTA and entry.payload["channel"] == "text":
            pieces.append(entry.payload["text"])
    return "".join(pieces)
