"""Buffers a run's own events, and appends them to its log, one write at a time.

The log refuses an append whose fencing token is stale, or whose writer has not read a pause or a
cancel. Temporal's journal has no owner to fence, which is why the two are separate.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Protocol

import msgspec
from msgspec.structs import replace

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import (
    FINAL_TYPES,
    NO_TIME,
    AttemptFailed,
    LogEvent,
    StepCheckpointed,
    StepCompleted,
)
from highway_engine.core.runs import Status
from highway_engine.store.database.notifier import WORK
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.log.fences import Fence
from highway_engine.store.log.reader import Position
from highway_engine.store.log.writer import Append, AppendResult
from highway_engine.store.scheduling.claims import Claim
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

_PROGRESS = (StepCompleted.type, StepCheckpointed.type, AttemptFailed.type)


class RunState(msgspec.Struct, frozen=True, gc=False):
    """What the run's row should say once all pending events are written."""

    status: Status
    current_step: str | None = None
    due_at: datetime | None = None
    release: bool = False


class JournalOwner(Protocol):
    def state(self) -> RunState: ...

    def receive(self, event: LogEvent) -> None:
        """An event came from outside the run."""

    def wake(self) -> None:
        """Process whatever has happened, then flush."""

    def on_written(self) -> None:
        """A write has been committed, so the next one may be sent."""

    def on_caught_up(self) -> None:
        """Nothing is left to write."""

    def on_rejected(self, error: BaseException) -> None:
        """The database has rejected the pending events, and they are discarded."""

    def on_closed(self) -> None:
        """The run was released, taken over or deleted."""


class _PendingEvent(msgspec.Struct):
    event: LogEvent
    then: Callable[[], object] | None
    freed: int


class Piggyback(msgspec.Struct):
    """A client's message that the run has taken, and that is not committed yet."""

    message: LogEvent
    key: str | None
    committed: asyncio.Future[list[LogEvent] | None]
    """The events of its commit, or None if that was refused."""
    then: list[Callable[[], object]] = []


class NativeJournal:
    """An event counts as committed when it comes back through the feed.

    That holds even if the database's answer was lost, so such a write is simply sent again. If the
    first one was committed, the log refuses the second, and the feed then delivers the first.
    """

    def __init__(self, store: Store, claim: Claim, owner: JournalOwner) -> None:
        self._store = store
        self._run = claim.run
        self._fencing_token = claim.fencing_token
        self._owner = owner
        self._pending: deque[_PendingEvent] = deque()
        self._piggyback: Piggyback | None = None
        self._written: RunState | None = None
        self._writing = False
        self._closed = False
        self._recovery: asyncio.Task[None] | None = None
        end = Position(claim.run.id, claim.last_seq, claim.last_at or claim.started.at)
        self._follower = store.feed.follow(end, self._read, self.close_after_rewind)
        self.fence = Fence(claim.run.id, claim.fencing_token)
        self.replay_from: int | None = None
        self.made_progress = False
        self.log_was_rewound = False

    @property
    def seen(self) -> int:
        """The last event that the owner has been given."""
        return self._piggyback.message.seq if self._piggyback else self._follower.seq

    @property
    def is_caught_up(self) -> bool:
        return not (self._writing or self._pending)

    def piggyback(self, sent: LogEvent, key: str | None) -> Piggyback:
        """Give a message the log's next number, and write it with the next flush.

        The owner acts on the message meanwhile. So if the write fails, its state is wrong, and
        the journal closes and releases the run.
        """
        # A copy, since a sender that is refused appends its own event under another number.
        message = replace(sent, seq=self._follower.seq + 1, at=self._store.clock.now())
        self._piggyback = Piggyback(message, key, asyncio.get_running_loop().create_future())
        return self._piggyback

    def after_piggyback(self, action: Callable[[], object]) -> None:
        """Act now or, if the run has taken a message that may yet be refused, after its commit."""
        if self._piggyback:
            self._piggyback.then.append(action)
        else:
            action()

    def add(
        self, event: LogEvent, then: Callable[[], object] | None = None, *, freed: int = 0
    ) -> None:
        """`then` is called once the event is committed."""
        if event.at is NO_TIME:
            event.at = self._store.clock.now()
        self._pending.append(_PendingEvent(event, then, freed))

    def retract(self, type: str) -> list[LogEvent]:
        """Remove pending events. No write of them may still succeed, as none can after a pause."""
        retracted = [pending.event for pending in self._pending if pending.event.type == type]
        self._pending = deque(pending for pending in self._pending if pending.event.type != type)
        return retracted

    def retract_last(self) -> None:
        """Only safe if there has been no flush since it was added."""
        self._pending.pop()

    def discard(self) -> None:
        self._pending.clear()

    def flush(self) -> None:
        if self._writing or self._closed:
            return
        state = self._owner.state()
        if not (self._pending or self._piggyback) and state == self._written:
            self._owner.on_caught_up()
            return
        events, freed, made_progress = [], 0, state.status is Status.SLEEPING
        for pending in self._pending:
            events.append(pending.event)
            freed += pending.freed
            made_progress = made_progress or pending.event.type in _PROGRESS
        append = Append(
            self._run.id,
            self._run.tenant_id,
            events,
            status=state.status,
            resets_crashes=made_progress,
            queued=-freed,
            fencing_token=self._fencing_token,
            seen_seq=self._follower.seq,
            seen_at=self._follower.at,
            current_step=state.current_step,
            due_at=state.due_at,
            release=state.release,
            replay_from=self.replay_from,
        )
        self.made_progress |= made_progress
        self._writing, self._written = True, state
        if piggyback := self._piggyback:
            events.insert(0, piggyback.message)
            append.key, append.has_piggyback = piggyback.key, True
            append.queued += piggyback.message.places
        answer = self._store.log.append(append)
        if piggyback:
            answer.add_done_callback(partial(_tell_sender, piggyback.committed, events))
        answer.add_done_callback(partial(self._answered, state))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._store.feed.unfollow(self._follower)
            self._owner.on_closed()
            del self._owner, self._follower  # both lead back here, and would keep the run in memory

    def wake_owner(self) -> None:
        if not self._closed:
            self._owner.wake()

    def close_after_rewind(self) -> None:
        """A failover has lost the end of the log. The run's next owner replays what is left."""
        self.log_was_rewound = True
        self.close()

    def _read(self, events: list[LogEvent]) -> None:
        for event in events:
            if self._closed:
                return
            if piggyback := self._piggyback:
                message = piggyback.message
                if (event.seq, event.at, event.data) == (message.seq, message.at, message.data):
                    self._piggyback = None
                    for action in piggyback.then:
                        action()
            elif event.fencing_token == self._fencing_token:
                own = self._pending.popleft()
                own.event.seq = event.seq  # the feed may deliver it before the append returns
                if own.then:
                    own.then()
            elif event.fencing_token is not None:
                self.close()
            else:
                self._written = None  # an outside write may have changed the row
                if event.type in FINAL_TYPES:
                    self.discard()
                self._owner.receive(event)

    def _answered(self, state: RunState, answer: asyncio.Future[AppendResult | None]) -> None:
        error = answer.exception()
        result = None if error else answer.result()
        if self._closed or (result and state.release):
            self.close()
        elif result and result.last_seq <= self._follower.seq:
            self._writing = False
            self._owner.on_written()
        else:
            self._recovery = asyncio.create_task(self._recover(result, error))

    async def _recover(self, result: AppendResult | None, error: BaseException | None) -> None:
        """Read what others wrote, and find out whether the run is still ours."""
        await retry_unavailable(self._store.feed.catch_up, self._run.id)
        if result is None:
            self._written = None
            await retry_unavailable(self._store.feed.verify, self._run.id)
            if not await retry_unavailable(self._store.runs.is_current, self.fence):
                self.close()
        if self._piggyback and not self._closed:
            # It is not sent again, since its sender has been told that it failed.
            seen_seq = self._follower.seq
            if not await retry_unavailable(self._store.claims.release, self.fence, seen_seq):
                await self._recover(None, error)  # its commit may only have been slow
                return
            self.close()
            self._store.notifier.notify(WORK)
        elif isinstance(error, Unavailable):
            await asyncio.sleep(0.05)
        elif error and not self._closed:
            logger.error("The database refused an event of run %s", self._run.id, exc_info=error)
            await asyncio.sleep(1)
            self.discard()
            self.replay_from = None
            if not self._closed:
                self._owner.on_rejected(error)
        self._writing = False
        self.wake_owner()


def _tell_sender(
    committed: asyncio.Future[list[LogEvent] | None],
    events: list[LogEvent],
    answer: asyncio.Future[AppendResult | None],
) -> None:
    if committed.cancelled():
        return
    if isinstance(error := answer.exception(), Unavailable):
        committed.set_exception(error)
    else:
        committed.set_result(events if not error and answer.result() else None)
