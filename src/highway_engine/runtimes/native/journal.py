"""A run's own entries on their way into its log."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Protocol

import msgspec

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import FINAL_TYPES, Entry, EventType
from highway_engine.core.runs import Status
from highway_engine.store.database import patiently
from highway_engine.store.events import Position
from highway_engine.store.log import Append, Receipt
from highway_engine.store.ownership import Claim
from highway_engine.store.sources import Source
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

_PROGRESS = (EventType.STEP_COMPLETED, EventType.STEP_FAILED)


class Standing(msgspec.Struct, frozen=True, gc=False):
    """What the run's row should say once everything so far is written."""

    status: Status
    current_step: str | None = None
    due_at: datetime | None = None
    release: bool = False


class Owner(Protocol):
    def standing(self) -> Standing: ...

    def receive(self, entry: Entry) -> None:
        """An entry came from outside the run."""

    def wake(self) -> None:
        """Catch up with what has happened, then flush."""

    def written(self) -> None:
        """A write has been committed, so the next may follow."""

    def caught_up(self) -> None:
        """Everything is written."""

    def unwritable(self, error: BaseException) -> None: ...

    def gone(self) -> None:
        """The run was released, taken over or deleted."""


class _Pending(msgspec.Struct):
    entry: Entry
    then: Callable[[], object] | None
    freed: int


class Journal:
    """An entry counts as committed when it comes back through the feed.

    That holds even if the database's answer was lost, so a write in doubt is simply sent again:
    the log refuses it if the first one landed, and reading on shows that it did.
    """

    def __init__(self, store: Store, claim: Claim, owner: Owner) -> None:
        self._store = store
        self._run = claim.run
        self._epoch = claim.epoch
        self._owner = owner
        self._pending: deque[_Pending] = deque()
        self._written: Standing | None = None
        self._writing = False
        self._closed = False
        self._recovery: asyncio.Task[None] | None = None
        end = Position(claim.run.id, claim.last_seq, claim.last_at or claim.started.at)
        self._follower = store.feed.follow(end, self._read, self.lose)
        self.tenure = Source(claim.run.id, claim.epoch)
        self.replay_from: int | None = None
        self.made_progress = False
        self.was_rewound = False

    @property
    def seen(self) -> int:
        return self._follower.seq

    def add(
        self, entry: Entry, then: Callable[[], object] | None = None, *, freed: int = 0
    ) -> None:
        """`then` is called once the entry is committed."""
        self._pending.append(_Pending(entry, then, freed))

    def retract(self, type: str) -> list[Entry]:
        """Take back unwritten entries. Only safe on reading an order, which bars older writes."""
        retracted = [pending.entry for pending in self._pending if pending.entry.type == type]
        self._pending = deque(pending for pending in self._pending if pending.entry.type != type)
        return retracted

    def take_back_last(self) -> None:
        """Only safe if there has been no flush since it was added."""
        self._pending.pop()

    def discard(self) -> None:
        self._pending.clear()

    def flush(self) -> None:
        if self._writing or self._closed:
            return
        standing = self._owner.standing()
        if not self._pending and standing == self._written:
            self._owner.caught_up()
            return
        entries, freed, healthy = [], 0, standing.status is Status.SLEEPING
        for pending in self._pending:
            entries.append(pending.entry)
            freed += pending.freed
            healthy = healthy or pending.entry.type in _PROGRESS
        append = Append(
            self._run.id,
            self._run.tenant_id,
            entries,
            status=standing.status,
            healthy=healthy,
            queued=-freed,
            epoch=self._epoch,
            seen=self.seen,
            seen_at=self._follower.at,
            current_step=standing.current_step,
            due_at=standing.due_at,
            release=standing.release,
            replay_from=self.replay_from,
        )
        self.made_progress |= healthy
        self._writing, self._written = True, standing
        self._store.log.append(append).add_done_callback(partial(self._answered, standing))

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._store.feed.unfollow(self._follower)
            self._owner.gone()
            del self._owner, self._follower  # both lead back here, and would keep the run in memory

    def wake_owner(self) -> None:
        if not self._closed:
            self._owner.wake()

    def lose(self) -> None:
        """The log has gone back. Whoever claims the run next replays what is left of it."""
        self.was_rewound = True
        self.close()

    def _read(self, entries: list[Entry]) -> None:
        for entry in entries:
            if self._closed:
                return
            if entry.epoch == self._epoch:
                own = self._pending.popleft()
                own.entry.seq = entry.seq  # a copy from the database may come before the answer
                if own.then:
                    own.then()
            elif entry.epoch is not None:
                self.close()
            else:
                self._written = None  # an outside write may have changed the row
                if entry.type in FINAL_TYPES:
                    self.discard()
                self._owner.receive(entry)

    def _answered(self, standing: Standing, answer: asyncio.Future[Receipt | None]) -> None:
        error = answer.exception()
        receipt = None if error else answer.result()
        if self._closed or (receipt and standing.release):
            self.close()
        elif receipt and receipt.last_seq <= self.seen:
            self._writing = False
            self._owner.written()
        else:
            self._recovery = asyncio.create_task(self._recover(receipt, error))

    async def _recover(self, receipt: Receipt | None, error: BaseException | None) -> None:
        """Read what others wrote, and find out whether the run is still ours."""
        await patiently(self._store.feed.catch_up, self._run.id)
        if receipt is None:
            self._written = None
            await patiently(self._store.feed.verify, self._run.id)
            if not await patiently(self._store.runs.is_current, self.tenure):
                self.close()
        if isinstance(error, Unavailable):
            await asyncio.sleep(0.05)
        elif error and not self._closed:
            logger.error("The database refused an entry of run %s", self._run.id, exc_info=error)
            await asyncio.sleep(1)
            self.discard()
            self.replay_from = None
            if not self._closed:
                self._owner.unwritable(error)
        self._writing = False
        self.wake_owner()
