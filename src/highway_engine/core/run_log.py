"""Reading one run's log."""

from collections.abc import AsyncIterator, Collection
from typing import Protocol

from highway_engine.core.events import LogEvent


class RunLog(Protocol):
    def scan(self, types: Collection[str], after: int = 0) -> AsyncIterator[LogEvent]:
        """The events of these types that follow the `seq` `after`."""

    async def latest(self, types: Collection[str], before: int | None = None) -> LogEvent | None:
        """The last event of these types before that `seq`, or in the whole log."""

    async def named(self, name: str) -> list[LogEvent]:
        """The events about one subject, such as a message."""
