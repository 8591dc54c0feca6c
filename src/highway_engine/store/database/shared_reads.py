"""Lets concurrent callers with the same arguments share one query."""

import asyncio
from collections.abc import Hashable

from highway_engine.store.database.pool import Database, Row


class SharedReads:
    """A caller joins only a query that has not been sent yet, so no result is stale."""

    def __init__(self, db: Database, sql: str) -> None:
        self._db = db
        self._sql = sql
        self._next: dict[tuple[Hashable, ...], asyncio.Task[Row | None]] = {}

    async def fetchrow(self, *args: Hashable) -> Row | None:
        if args not in self._next:
            self._next[args] = asyncio.create_task(self._fetch(args))
        return await asyncio.shield(self._next[args])

    async def _fetch(self, args: tuple[Hashable, ...]) -> Row | None:
        del self._next[args]
        return await self._db.fetchrow(self._sql, *args)
