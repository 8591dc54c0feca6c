"""Hands each committed entry to whoever in this process follows its run."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import Entry
from highway_engine.store.events import PAGE_BYTES, PAGE_ENTRIES, Events

logger = logging.getLogger(__name__)

POLL_SECONDS = 1.0


class Follower:
    """Gets the entries after `seq` in order, each once. `receive` must not block."""

    __slots__ = ("receive", "run_id", "seq")

    def __init__(self, run_id: str, seq: int, receive: Callable[[list[Entry]], None]) -> None:
        self.run_id = run_id
        self.seq = seq
        self.receive = receive


class Feed:
    """This process's own commits arrive by function call. Others' are read, for all runs in one
    query, when the doorbell rings, when a gap shows, and by a slow poll behind both."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self._followers: dict[str, set[Follower]] = {}
        self._behind: set[str] = set()
        self._wake = asyncio.Event()

    @property
    def followed(self) -> list[str]:
        return list(self._followers)

    def follow(self, run_id: str, after: int, receive: Callable[[list[Entry]], None]) -> Follower:
        """Call `refresh` too, unless `after` was the end of the log a moment ago."""
        follower = Follower(run_id, after, receive)
        self._followers.setdefault(run_id, set()).add(follower)
        return follower

    def unfollow(self, follower: Follower) -> None:
        followers = self._followers.get(follower.run_id, set())
        followers.discard(follower)
        if not followers:
            self._followers.pop(follower.run_id, None)

    def refresh(self, run_id: str) -> None:
        if run_id in self._followers:
            self._behind.add(run_id)
            self._wake.set()

    def publish(self, run_id: str, entries: list[Entry]) -> None:
        first, last = entries[0].seq, entries[-1].seq
        for follower in tuple(self._followers.get(run_id, ())):
            if follower.seq < first - 1:
                self.refresh(run_id)
            elif follower.seq < last:
                fresh = entries[follower.seq + 1 - first :]
                follower.seq = last
                try:
                    follower.receive(fresh)
                except Exception:
                    logger.exception("A follower of run %s failed", run_id)

    async def catch_up(self, *run_ids: str) -> None:
        """Deliver everything that these runs' logs held when this was called."""
        while positions := {
            run_id: min(follower.seq for follower in self._followers[run_id])
            for run_id in run_ids
            if run_id in self._followers
        }:
            tails = await self._events.tails(positions)
            for run_id, entries in tails.items():
                self.publish(run_id, entries)
            if sum(len(entry.data) for tail in tails.values() for entry in tail) < PAGE_BYTES:
                run_ids = tuple(key for key, tail in tails.items() if len(tail) == PAGE_ENTRIES)
            else:  # any of them may have more, and those that got nothing go first
                run_ids = tuple(sorted(positions, key=tails.__contains__))

    async def answer_rings(self) -> None:
        while await self._wake.wait():
            self._wake.clear()
            behind, self._behind = self._behind, set()
            with suppress(Unavailable):
                await self.catch_up(*behind)

    async def poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(Unavailable):
                await self.catch_up(*self._followers)
