"""Waiting for a run whose row another client has locked, while all other runs go on.

A statement that waited in PostgreSQL would keep one of the few connections, and every run in its
batch. So it gives up soon, and the waiting is done in this process.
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

# A condition that always holds, and limits the waits of the rest of its transaction. Unlike `set`,
# it costs no round trip and works behind a pooler.
LOCK_TIMEOUT = "(select set_config('lock_timeout', '50ms', true)) is not null"

_LOCKED = """
select id::text from runs where id = any($1) and id <> all(array(
    select id from runs where id = any($1) for no key update skip locked
))
"""


def is_lock_timeout(error: BaseException) -> bool:
    return isinstance(error.__cause__, asyncpg.LockNotAvailableError)


async def locked_runs(db: Database, run_ids: Collection[str]) -> set[str]:
    return {row[0] for row in await db.fetch(_LOCKED, list(run_ids))}


async def when_unlocked(run_id: str, operation: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Repeat an operation that uses LOCK_TIMEOUT until it gets its locks.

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
