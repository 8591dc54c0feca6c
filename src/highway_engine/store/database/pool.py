"""Connections to PostgreSQL, and the one place where losing them becomes `Unavailable`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeAlias, TypeVar

import asyncpg

from highway_engine.core.errors import InvalidInput, Unavailable
from highway_engine.store.database.sessions import CONNECT_SECONDS, Session, open_session

T = TypeVar("T")
Row: TypeAlias = asyncpg.Record
_Borrowed: TypeAlias = "asyncpg.pool.PoolConnectionProxy[Row]"
Connection: TypeAlias = "asyncpg.Connection[Row] | _Borrowed"

STATEMENT_SECONDS = 60
PREPARED_STATEMENTS = 100
IDLE_SECONDS = 120
"""A connection that has rested this long is not used again, as a firewall may have forgotten it."""

# A process that freezes in a transaction must not keep its locks. PostgreSQL's time-out does not
# run once a statement has been prepared, so the name lets other processes find such a session.
_LIMIT_TRANSACTION = """
set local idle_in_transaction_session_timeout = '5s';
set local application_name = 'highway-engine transaction'
"""

_END_IF_READ_ONLY = """
select pg_terminate_backend(pg_backend_pid())
where current_setting('transaction_read_only') = 'on'
union all select null from pg_sleep(0.02)
"""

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
    asyncpg.ObjectNotInPrerequisiteStateError,  # closed for maintenance, or a lock timed out
    asyncpg.TransactionTimeoutError,
    asyncpg.InvalidCachedStatementError,  # a newer process has migrated the schema
    # While a password is changed, or access is revoked or the database renamed for maintenance.
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.InvalidCatalogNameError,
)
_NUL_ERRORS = asyncpg.CharacterNotInRepertoireError, asyncpg.UntranslatableCharacterError


@contextmanager
def outages() -> Iterator[None]:
    """Turn the driver's errors into the engine's."""
    task = asyncio.current_task()
    cancels = task.cancelling() if task else 0
    try:
        yield
    except _NUL_ERRORS as error:
        raise InvalidInput("Names and ids cannot hold the NUL character.") from error
    except asyncpg.ProgramLimitExceededError as error:  # an index holds 2,704 bytes a row
        raise InvalidInput(f"A name or a key may be too long to store: {error.message}.") from error
    except asyncpg.ReadOnlySQLTransactionError as error:
        raise Unavailable(
            "The database is read-only, as during a failover. "
            "Try again shortly, with the same idempotency key."
        ) from error
    except _OUTAGES as error:
        # A failed rollback must not hide a cancellation, or the task would try again for ever.
        if task and task.cancelling() > cancels:
            raise asyncio.CancelledError from error
        raise Unavailable(  # without the driver's text, which names hosts and users
            f"The database is not answering ({type(error).__name__}). "
            "Try again shortly, with the same idempotency key."
        ) from error


class Database:
    """A pool that connects on demand, so it recovers by itself when the server restarts."""

    def __init__(self, url: str, size: int, settings: str = "", *, pooled: bool) -> None:
        self._url = url
        self._size = size
        self._settings = settings
        self._pooled = pooled
        self._sessions: list[Session] = []
        self._pool = asyncpg.create_pool(
            min_size=0,
            max_size=size,
            max_queries=10**12,
            max_inactive_connection_lifetime=IDLE_SECONDS,
            connect=self._connect,
            reset=_skip_reset,
        )

    @property
    def has_room(self) -> bool:
        return sum(session.borrowers for session in self.sessions()) < self._size

    def sessions(self) -> list[Session]:
        self._sessions = [session for session in self._sessions if not session.is_closed()]
        return self._sessions

    async def open(self) -> None:
        await self._pool

    def close(self) -> None:
        self._pool.terminate()

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        with outages():
            connection, session = await self._acquire()
            try:
                return await connection.fetch(sql, *args)
            finally:
                await self._release(connection, session)

    async def fetchrow(self, sql: str, *args: Any) -> Row | None:
        rows = await self.fetch(sql, *args)
        return rows[0] if rows else None

    async def fetchval(self, sql: str, *args: Any) -> Any:
        """The value of a query that has one column, or None if it has no row."""
        rows = await self.fetch(sql, *args)
        return next(iter(rows[0])) if rows else None

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        with outages():
            connection, session = await self._acquire()
            try:
                async with connection.transaction():
                    await connection.execute(_LIMIT_TRANSACTION)
                    yield connection
            finally:
                await self._release(connection, session)

    async def keep(self) -> Session:
        """Take a session out of the pool, to which it gives back its place when it closes."""
        session: Session = (await self._pool.acquire()).unwrapped  # type: ignore[attr-defined]
        return session

    async def end_read_only_sessions(self) -> bool:
        """End a pooler's read-only server sessions, which it keeps however often we reconnect.

        This tries as many at once as the pool has connections. True if it may have ended any.
        """
        tries = [self.fetch(_END_IF_READ_ONLY) for _ in range(self._size if self._pooled else 0)]
        answers = await asyncio.gather(*tries, return_exceptions=True)
        return any(isinstance(answer, Unavailable) for answer in answers)

    async def _connect(self, *_: object, **__: object) -> Session:
        session = await open_session(
            self._url,
            statement_seconds=STATEMENT_SECONDS,
            prepared_statements=0 if self._pooled else PREPARED_STATEMENTS,
        )
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await session.set_type_codec(
                    "json", schema="pg_catalog", encoder=bytes, decoder=bytes, format="binary"
                )
                if not self._pooled:
                    await session.execute(f"set jit = off; {self._settings}")
        except BaseException:
            session.terminate()
            raise
        self.sessions().append(session)
        return session

    async def _acquire(self) -> tuple[_Borrowed, Session]:
        connection = await self._pool.acquire()
        session: Session = connection.unwrapped  # type: ignore[attr-defined]
        session.borrow()
        return connection, session

    async def _release(self, connection: _Borrowed, session: Session) -> None:
        try:
            if session.is_retired:
                session.terminate()
            await self._pool.release(connection)
        finally:
            session.give_back()


class KeptConnection:
    """For one task that sends statement after statement. Borrowing costs as much as a statement."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._session: Session | None = None
        self._used_at = 0.0

    async def fetch(self, sql: str, *args: Any) -> list[Row]:
        with outages():
            has_rested = time.monotonic() - self._used_at > IDLE_SECONDS
            if self._session and (has_rested or self._session.is_closed()):
                self._session.terminate()  # one that broke may still hold its place in the pool
                self._session = None
            session = self._session = self._session or await self._db.keep()
            session.borrow()
            try:
                return await session.fetch(sql, *args)
            except asyncpg.ReadOnlySQLTransactionError:
                session.retire()  # the watchdog's probe never gets this connection
                raise
            finally:
                self._used_at = time.monotonic()
                session.give_back()


async def connect(url: str) -> asyncpg.Connection[Row]:
    """A plain connection to whichever server the URL names, even a standby."""
    with outages():
        return await asyncpg.connect(
            url, timeout=CONNECT_SECONDS, command_timeout=CONNECT_SECONDS, statement_cache_size=0
        )


@asynccontextmanager
async def fresh_session(url: str, prepared_statements: int = 0) -> AsyncIterator[Session]:
    """A new connection to the primary, outside the pool."""
    with outages():
        session = await open_session(url, prepared_statements=prepared_statements)
        try:
            yield session
        finally:
            session.terminate()


async def retry_unavailable(operation: Callable[..., Awaitable[T]], *args: Any) -> T:
    """Repeat an idempotent operation until the database answers."""
    pause = 0.02
    while True:
        try:
            return await operation(*args)
        except Unavailable:
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.5)


async def _skip_reset(connection: Connection) -> None:
    """No caller leaves state on a connection, so releasing one needs no round trip."""
