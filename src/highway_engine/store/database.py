"""Connections to PostgreSQL, and the one place where losing them becomes `Unavailable`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from types import TracebackType
from typing import Any, TypeAlias, TypeVar

import asyncpg

from highway_engine.core.errors import InvalidInput, Unavailable

T = TypeVar("T")
Row: TypeAlias = asyncpg.Record
Connection: TypeAlias = "asyncpg.Connection[Row] | asyncpg.pool.PoolConnectionProxy[Row]"

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 60
PREPARED_STATEMENTS = 100

# An `=` that no index serves, for the tenant of a row that is found by its id. A plan made while
# the table was small might otherwise go through all of the tenant's rows, until the next ANALYZE.
IS = "is not distinct from"

_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.TransactionRollbackError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.ObjectNotInPrerequisiteStateError,  # closed for upkeep, or a lock was not to be had
    asyncpg.TransactionTimeoutError,
    asyncpg.InvalidCachedStatementError,  # a newer process has migrated the schema
    # While a password is changed, or access is revoked or the database renamed for upkeep.
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.InvalidCatalogNameError,
)
_NUL_ERRORS = asyncpg.CharacterNotInRepertoireError, asyncpg.UntranslatableCharacterError


class _Outages:
    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, _NUL_ERRORS):
            raise InvalidInput("Names and ids cannot hold the NUL character.") from error
        if isinstance(error, asyncpg.ProgramLimitExceededError):  # an index holds 2,704 bytes a row
            raise InvalidInput(
                f"A name or a key may be too long to store: {error.message}."
            ) from error
        if isinstance(error, _OUTAGES):
            raise Unavailable(  # anybody may be told, and the error's text names hosts and users
                f"The database is not answering ({type(error).__name__}). "
                "Try again shortly, with the same idempotency key."
            ) from error


outages = _Outages()


class Database:
    """A pool that connects on demand, so it needs no help after a restart of the server."""

    def __init__(self, url: str, size: int, settings: str = "", *, pooled: bool) -> None:
        async def prepare(connection: Connection) -> None:
            await connection.set_type_codec(
                "json", schema="pg_catalog", encoder=bytes, decoder=bytes, format="binary"
            )
            if not pooled:
                await connection.execute(f"set jit = off; {settings}")

        self._pool = asyncpg.create_pool(
            url,
            min_size=0,
            max_size=size,
            max_queries=10**12,
            init=prepare,
            reset=_keep_session,
            timeout=CONNECT_SECONDS,
            command_timeout=STATEMENT_SECONDS,
            statement_cache_size=0 if pooled else PREPARED_STATEMENTS,
        )

    async def open(self) -> None:
        await self._pool

    def close(self) -> None:
        self._pool.terminate()

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        with outages:
            return await self._pool.fetch(sql, *args)

    async def fetchrow(self, sql: str, *args: Any) -> Row | None:
        rows = await self.fetch(sql, *args)
        return rows[0] if rows else None

    async def fetchval(self, sql: str, *args: Any) -> Any:
        rows = await self.fetch(sql, *args)
        return rows[0][0] if rows else None

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        with outages:
            async with self._pool.acquire() as connection, connection.transaction():
                # A process that freezes in here must not keep its locks.
                await connection.execute("set local idle_in_transaction_session_timeout = '5s'")
                yield connection


async def connect(url: str, *, prepares: bool = False) -> asyncpg.Connection[Row]:
    """A connection of one's own, for what lives in a session: a lock or a LISTEN."""
    with outages:
        return await asyncpg.connect(
            url,
            timeout=CONNECT_SECONDS,
            command_timeout=CONNECT_SECONDS,
            statement_cache_size=PREPARED_STATEMENTS if prepares else 0,
        )


async def is_pooled(connection: Connection) -> bool:
    """Whether a pooler, such as PgBouncer, may give each transaction another session.

    Then nothing can be left in one: no prepared statement, setting, lock or LISTEN. A pooler gives
    itself away by greeting its clients with a process id that is not the server's.
    """
    backend: int = await connection.fetchval("select pg_backend_pid()")
    return backend != connection.get_server_pid()


async def patiently(operation: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Repeat an idempotent operation until the database answers."""
    pause = 0.02
    while True:
        try:
            return await operation(*args)
        except Unavailable:
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.5)


async def _keep_session(connection: Connection) -> None:
    """No caller leaves state on a connection, so releasing one needs no round trip."""
