"""Implements `core.run_log.RunLog`."""

from collections.abc import AsyncIterator, Collection
from typing import NamedTuple

from highway_engine.core.events import LogEvent
from highway_engine.store.log.reader import LogReader

_END = 2**62


class StoredLog(NamedTuple):
    reader: LogReader
    run_id: str

    def scan(self, types: Collection[str], after: int = 0) -> AsyncIterator[LogEvent]:
        return self.reader.scan(self.run_id, after, types)

    async def latest(self, types: Collection[str], before: int | None = None) -> LogEvent | None:
        return await self.reader.last_before(self.run_id, before or _END, types)

    async def named(self, name: str) -> list[LogEvent]:
        return await self.reader.with_name(self.run_id, name)
