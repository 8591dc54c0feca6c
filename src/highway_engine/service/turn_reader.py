"""Follows a conversation for one request, until it is the user's turn."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Self

from highway_engine.chat.events import ChatRewound, MessageCompleted, MessageRefused
from highway_engine.chat.reducer import Change, Conversation
from highway_engine.core.errors import Failure, Unavailable
from highway_engine.core.events import LogEvent, UpdateReplied, WorkflowFailed
from highway_engine.service.context import RequestContext
from highway_engine.service.sent_messages import find_versions
from highway_engine.service.visibility import visible_now
from highway_engine.service.watcher import HEARTBEAT_SECONDS
from highway_engine.store.log.reader import Position


class TurnReader:
    """`conversation` holds only what the principal may see, and earlier turns only if recalled."""

    def __init__(self, ctx: RequestContext, start: Position) -> None:
        self.run_id = start.run_id
        self.conversation = Conversation()
        self.has_new_input = False
        """False if the request brought none, or all of it had been sent before."""
        self.refusal: Failure | None = None
        """Why the request's input was not taken."""
        self.has_recalled = False
        self.is_rewinding = False
        """The conversation still holds what the request is about to replace."""
        self._ctx = ctx
        self._position = start
        self._batches: AsyncGenerator[list[LogEvent], None] | None = None
        self._input_seq = 0
        self._unanswered: set[int] = set()
        self._is_whole = False

    @classmethod
    async def at(cls, ctx: RequestContext, run_id: str, seq: int) -> Self:
        """A reader that has read nothing yet."""
        return cls(ctx, await ctx.store.events.position(run_id, seq))

    @classmethod
    async def after(
        cls, ctx: RequestContext, run_id: str, update: LogEvent, *, just_written: bool
    ) -> Self:
        """A reader that starts with the request's own update. If that is new, it reads nothing."""
        reader = cls(ctx, Position.of(run_id, update))
        reader.conversation.apply(update)
        if just_written:
            reader._batches = ctx.service.watcher.follow(reader._position, just_written=True)
            await anext(reader._batches)
        return reader

    @property
    def seq(self) -> int:
        """Of the last event that has been read."""
        return self._position.seq

    @property
    def is_done(self) -> bool:
        if self.conversation.run_end:
            return True
        if self._position.seq < self._input_seq or self._unanswered:
            return False
        return self.refusal is not None or not self.conversation.is_busy

    @property
    def error(self) -> Failure | None:
        """What went wrong with the request's input, the run or the turn."""
        end, failed = self.conversation.run_end, self.conversation.failed_reply
        if self.refusal or end:
            return self.refusal or (end.error if isinstance(end, WorkflowFailed) else None)
        return failed.error if failed else None

    def expect(self, seq: int) -> None:
        """The request's input is in the log up to here."""
        self.has_new_input, self._input_seq = True, max(self._input_seq, seq)

    def expect_reply(self, update: LogEvent, *, rewinds: bool) -> None:
        self.expect(update.seq)
        self._unanswered.add(update.seq)
        self.is_rewinding |= rewinds

    async def note_cut_off(self) -> None:
        """The client will not get the turn's end on this stream."""
        with suppress(Unavailable):
            seq = max(self.seq, self._input_seq)
            await self._ctx.store.conversations.note_cut_off(self.run_id, seq)

    async def note_caught_up(self) -> None:
        """A new message makes an earlier cut-off irrelevant, so a plain turn writes nothing."""
        if self.has_recalled or not self.has_new_input:
            await self._ctx.store.conversations.forget_cut_off(self.run_id)

    async def was_cut_off(self) -> bool:
        """Whether a client lost its stream in the latest turn, and has not caught up since."""
        return await self._ctx.store.conversations.was_cut_off(self.run_id, self.seq)

    async def recall_open_items(self) -> None:
        """Add what outlasts turns: the chat's variables, and the approvals that are open."""
        events = await self._ctx.store.conversations.outlasting_turns(
            self.run_id, self._position.seq
        )
        for event in await visible_now(self._ctx, self.run_id, events):
            self.conversation.apply(event)

    async def recall_from(self, message_id: str | None) -> None:
        """Read again, from a user's message on. For None or an unknown id, from the latest."""
        versions = await find_versions(self._ctx, self.run_id, message_id) if message_id else []
        if versions:
            await self._recall(versions[-1].seq)
        else:
            store = self._ctx.store.conversations
            await self._recall(await store.last_user_message(self.run_id, self._position.seq))

    async def recall_all(self) -> None:
        if not self._is_whole:
            await self._recall(0)

    async def follow(
        self, until: Callable[[], bool] | None = None
    ) -> AsyncGenerator[list[Change] | None, None]:
        """Apply new events until the turn is done, and yield the changes. None is a heartbeat."""
        is_over = until or (lambda: self.is_done)
        batches = self._batches or self._ctx.service.watcher.follow(self._position)
        yielded_at = time.monotonic()
        async with aclosing(batches):
            while not is_over():
                changes = await self._apply(await anext(batches))
                if changes or is_over():
                    yield changes
                elif time.monotonic() - yielded_at > HEARTBEAT_SECONDS - 1:
                    yield None
                else:
                    continue
                yielded_at = time.monotonic()

    async def _apply(self, batch: list[LogEvent]) -> list[Change]:
        changes: list[Change] = []
        for event in await visible_now(self._ctx, self.run_id, batch):
            refused = event.read_if(MessageRefused)
            if refused and refused.source_seq in self._unanswered:
                self.refusal = refused.error
            if (change := self.conversation.apply(event)) is None:
                continue
            changes.append(change)
            if isinstance(change, UpdateReplied):
                self._unanswered.discard(change.update_id)
            elif isinstance(change, ChatRewound):
                self._position, self.is_rewinding = Position.of(self.run_id, event), False
                await self._recall(event.seq)
        if batch:
            self._position = Position.of(self.run_id, batch[-1])
        return changes

    async def _recall(self, first: int) -> None:
        """Read from the event `first`, or from earlier if the chat has gone back beyond it."""
        read = self._ctx.store.conversations.pages
        while True:
            conversation, seen, earlier = Conversation(), set(), None
            async for page in read(self.run_id, first, self._position.seq):
                for event in await visible_now(self._ctx, self.run_id, page):
                    if event.type == MessageCompleted.type:
                        seen.add(event.name)
                    elif (back := event.read_if(ChatRewound)) and back.message_id not in seen:
                        earlier = earlier or back.message_id
                    conversation.apply(event)
            versions = await find_versions(self._ctx, self.run_id, earlier) if earlier else []
            if not (versions and versions[0].seq < first):
                break
            first = versions[0].seq
        self.conversation, self.has_recalled, self._is_whole = conversation, True, first <= 1
