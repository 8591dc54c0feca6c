"""Waits for a run whose row another client has locked, without delaying other runs.

A statement that waited in PostgreSQL would tie up one of the few connections, and every run in its
batch. So statements call `set_lock_timeout()` to give up early, and this process does the waiting.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any, TypeVar

import asyncpg

from highway_engine.core.errors import Unavailable
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.store.database.pool import Database

T = TypeVar("T")

RETRY_SECONDS = 0.25

_LOCKED = """
select id::text from runs where id = any($1) and id <> all(array(
    select id from runs where id = any($1) for no key update skip locked
))
"""


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error.__cause__, asyncpg.LockNotAvailableError)


async def locked_runs(db: Database, run_ids: Collection[str]) -> set[str]:
    return {row["id"] for row in await db.fetch(_LOCKED, list(run_ids))}


async def when_unlocked(run_id: str, operation: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Repeat an operation that calls `set_lock_timeout()` until it gets its locks.

    One run's operations go in order, one at a time, so together they take one connection at most.
    """
    async with keyed_semaphore("row lock", run_id):
        while True:
            try:
                return await operation(*args)
            except Unavailable as error:
                if not is_lock_timeout(error):
                    raise
            await asyncio.sleep(RETRY_SECONDS)
