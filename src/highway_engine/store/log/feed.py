"""Delivers each committed event to its run's followers in this process."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import LogEvent
from highway_engine.store.log.reader import PAGE_BYTES, PAGE_EVENTS, LogReader, Position

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0
RECENT_POSITIONS = 20_000


class Follower:
    """Gets the events after `seq` in order, each once. Neither callback may block.

    If the last event that it got is no longer in the log, it gets no more, and `lost` is called.
    """

    __slots__ = ("at", "lost", "receive", "run_id", "seq")

    def __init__(
        self, after: Position, receive: Callable[[list[LogEvent]], None], lost: Callable[[], None]
    ) -> None:
        self.run_id, self.seq, self.at = after
        self.receive = receive
        self.lost = lost

    @property
    def position(self) -> Position:
        return Position(self.run_id, self.seq, self.at)


class Feed:
    """This process's own commits arrive by function call. Other processes' commits are read, for
    all runs in one query, on a notification, on a gap in `seq`, and by a slow poll in any case."""

    def __init__(self, events: LogReader) -> None:
        self._events = events
        self._followers: dict[str, set[Follower]] = {}
        self._behind: set[str] = set()
        self._to_verify: set[str] = set()
        self._kept: dict[str, list[LogEvent]] = {}
        self._wake = asyncio.Event()
        self.recent: deque[tuple[str, int, datetime | None]] = deque(maxlen=RECENT_POSITIONS)
        """The latest positions seen in logs, which show what a failover has lost."""
        self.on_loss: Callable[[], None] = lambda: None

    @property
    def followed(self) -> list[str]:
        return list(self._followers)

    def follow(
        self, after: Position, receive: Callable[[list[LogEvent]], None], lost: Callable[[], None]
    ) -> Follower:
        """Call `refresh` too, unless `after` was the end of the log a moment ago."""
        follower = Follower(after, receive, lost)
        self._followers.setdefault(after.run_id, set()).add(follower)
        if (kept := self._kept.pop(after.run_id, None)) and after.seq == kept[0].seq:
            self._deliver(follower, kept, None)
        return follower

    def keep_for_sender(self, run_id: str, events: list[LogEvent]) -> None:
        """A message was committed with its effects, which its sender may be about to follow."""
        self._kept[run_id] = events

    def unfollow(self, follower: Follower) -> None:
        followers = self._followers.get(follower.run_id, set())
        followers.discard(follower)
        if not followers:
            self._followers.pop(follower.run_id, None)
            self._to_verify.discard(follower.run_id)

    def refresh(self, run_id: str) -> None:
        if run_id in self._followers:
            self._behind.add(run_id)
            self._wake.set()

    def publish(self, run_id: str, events: list[LogEvent], previous_at: datetime | None) -> None:
        """`previous_at` is the time of the event before these."""
        self.recent.append((run_id, events[-1].seq, events[-1].at))
        for follower in tuple(self._followers.get(run_id, ())):
            self._deliver(follower, events, previous_at)

    def _deliver(
        self, follower: Follower, events: list[LogEvent], previous_at: datetime | None
    ) -> None:
        run_id, known = follower.run_id, follower.seq + 1 - events[0].seq
        if known < 0:
            self.refresh(run_id)
        elif known > len(events) or (
            follower.at and follower.at != (events[known - 1].at if known else previous_at)
        ):
            self._to_verify.add(run_id)
            self.refresh(run_id)
        elif known < len(events):
            follower.seq, follower.at = events[-1].seq, events[-1].at
            try:
                follower.receive(events[known:])
            except Exception:
                logger.exception("A follower of run %s failed", run_id)

    def forget(self, lost: set[Position]) -> None:
        self.recent = deque([seen for seen in self.recent if seen not in lost], RECENT_POSITIONS)

    async def verify(self, *run_ids: str) -> None:
        """Drop, and tell, each follower of these runs whose position is no longer in the log."""
        positions = {f: f.position for run_id in run_ids for f in self._followers.get(run_id, ())}
        missing = await self._events.missing(list(positions.values()))
        for follower, position in positions.items():
            if position in missing and follower in self._followers.get(position.run_id, ()):
                self.recent.append(position)
                self.on_loss()
                self.unfollow(follower)
                follower.lost()

    async def catch_up(self, *run_ids: str) -> None:
        """Deliver everything that these runs' logs held when this was called."""
        while positions := {
            run_id: min(follower.seq for follower in self._followers[run_id])
            for run_id in run_ids
            if run_id in self._followers
        }:
            tails = await self._events.tails(positions)
            for run_id, tail in tails.items():
                self.publish(run_id, tail.events, tail.previous_at)
            if unverified := self._to_verify.intersection(positions):
                self._to_verify -= unverified
                await self.verify(*unverified)
            if sum(tail.size for tail in tails.values()) < PAGE_BYTES:
                run_ids = tuple(key for key in tails if len(tails[key].events) >= PAGE_EVENTS)
            else:  # any of them may have more, and those that got nothing go first
                run_ids = tuple(sorted(positions, key=tails.__contains__))

    async def read_when_notified(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            behind, self._behind = self._behind, set()
            with suppress(Unavailable):
                await self.catch_up(*behind)

    async def poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._kept.clear()
            with suppress(Unavailable):
                await self.catch_up(*self._followers)
