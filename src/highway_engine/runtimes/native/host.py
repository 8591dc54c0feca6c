"""What a resident run needs from the worker around it."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Protocol

from highway_engine.core.events import Entry
from highway_engine.core.runtime import ProgramLoader
from highway_engine.store.store import Store


class Clock:
    """The time that timers go by. `highway_engine.testing` has one that skips ahead."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    def call_at(self, at: datetime, callback: Callable[[], None]) -> asyncio.TimerHandle:
        # A millisecond late, since the loop rounds down and must not wake before the time.
        seconds = (at - self.now()).total_seconds() + 0.001
        return asyncio.get_running_loop().call_later(min(seconds, 3600), callback)


class Host(Protocol):
    name: str
    store: Store
    clock: Clock
    load_program: ProgramLoader
    draining: bool

    def stamp(self, entry: Entry) -> Entry:
        """Give the entry the time of this worker's clock."""

    def mark(self, run_id: str, *, idle: bool) -> None: ...

    def forget(self, run_id: str, resident: object) -> None: ...
