"""Lets concurrent callers share one query."""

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


class BatchedReads:
    """Like `SharedReads`, for callers with different keys. `sql` takes an array of them."""

    def __init__(self, db: Database, sql: str, key_column: str) -> None:
        self._db = db
        self._sql = sql
        self._key_column = key_column
        self._keys: set[Hashable] = set()
        self._next: asyncio.Task[dict[Hashable, Row]] | None = None

    async def fetchrow(self, key: Hashable) -> Row | None:
        self._keys.add(key)
        self._next = self._next or asyncio.create_task(self._fetch())
        return (await asyncio.shield(self._next)).get(key)

    async def _fetch(self) -> dict[Hashable, Row]:
        keys, self._keys, self._next = list(self._keys), set(), None
        return {row[self._key_column]: row for row in await self._db.fetch(self._sql, keys)}
