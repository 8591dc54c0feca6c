"""Brings a database up to date by applying the numbered files in `migrations/`."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

import asyncpg

from highway_engine.core.errors import Conflict, InvalidInput, Unavailable
from highway_engine.store.database.pool import Connection, Row, outages
from highway_engine.store.database.sessions import connect_to_best_host
from highway_engine.store.scheduling.worker_leases import FORGET_LOCKS

logger = logging.getLogger(__name__)

MIGRATIONS = Path(__file__).with_name("migrations")
RECOVERY_SECONDS = 60
_LOCK_AND_PREPARE = """
select pg_advisory_xact_lock(x'6877650001'::bigint);
create table if not exists migrations (
    name text primary key, applied_at timestamptz not null default now()
)
"""

# Each setting, its unsafe values, its right value, and what an unsafe one would do.
_DEFAULTS = (
    ("synchronous_commit", ["off"], "on", "a crash would lose what was acknowledged"),
    (
        "default_transaction_isolation",
        ["repeatable read", "serializable"],
        "read committed",
        "concurrent writers would fail instead of waiting",
    ),
)


async def connect_checked(url: str) -> asyncpg.Connection[Row]:
    """Open the process's first connection, with errors that say which setting to change."""
    try:
        connection = await _connect_once_recovered(url)
    except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise Unavailable(
            f"Cannot connect to PostgreSQL: {str(error) or 'it did not answer'}. Check "
            "HWE_DATABASE_URL, or unset it to use the embedded server."
        ) from None
    if connection.get_server_version().major < 15:
        connection.terminate()
        raise InvalidInput("PostgreSQL 15 or later is needed.")
    if connection.get_settings().server_encoding != "UTF8":
        connection.terminate()
        raise InvalidInput("The database must be created with ENCODING 'UTF8'.")
    return connection


async def migrate(url: str, folder: Path = MIGRATIONS) -> None:
    """Apply the missing migrations. Waits while the database is read-only, as in a failover."""
    deadline, has_waited = time.monotonic() + RECOVERY_SECONDS, False
    while True:
        try:
            return await _migrate(url, folder, after_outage=has_waited)
        except Unavailable as error:
            is_deadlock = isinstance(error.__cause__, asyncpg.DeadlockDetectedError)
            if is_deadlock and time.monotonic() < deadline:  # with a running, older process
                continue
            is_read_only = isinstance(error.__cause__, asyncpg.ReadOnlySQLTransactionError)
            if is_read_only and time.monotonic() > deadline:
                raise Unavailable(
                    "The database is read-only. Point HWE_DATABASE_URL at the primary, and check "
                    "default_transaction_read_only."
                ) from None
            if not (is_read_only or has_waited) or time.monotonic() > deadline:
                raise
        if not has_waited:
            logger.warning("The database is read-only. Waiting for up to %d s.", RECOVERY_SECONDS)
        has_waited = True
        await asyncio.sleep(0.25)


async def _migrate(url: str, folder: Path, *, after_outage: bool) -> None:
    connection = await connect_checked(url)
    try:
        # One transaction: processes that start together queue up, and a failure undoes it all.
        with outages():
            await _check_defaults(connection)
            try:
                async with connection.transaction():
                    await _apply_missing(connection, sorted(folder.glob("*.sql")))
                    if after_outage:
                        await connection.execute(FORGET_LOCKS)
            except asyncpg.InsufficientPrivilegeError as error:  # an outage only after setup
                raise InvalidInput(
                    f"Cannot set up the database: {error}. Make this role its owner."
                ) from None
    except asyncpg.PostgresError as error:
        raise InvalidInput(f"Cannot set up the database, which is unchanged: {error}.") from None
    finally:
        connection.terminate()


async def _check_defaults(connection: Connection) -> None:
    """Behind a pooler a session cannot set these for itself, so they must be the defaults."""
    for name, wrong, right, reason in _DEFAULTS:
        if await connection.fetchval("select current_setting($1) = any($2)", name, wrong):
            raise InvalidInput(
                f"With this database's {name}, {reason}. Run: "
                f"ALTER ROLE CURRENT_USER SET {name} = '{right}'"
            )


async def _connect_once_recovered(url: str) -> asyncpg.Connection[Row]:
    for _ in range(RECOVERY_SECONDS * 10):
        with suppress(asyncpg.CannotConnectNowError):  # the server is starting up
            return await connect_to_best_host(url)
        await asyncio.sleep(0.1)
    return await connect_to_best_host(url)


async def _apply_missing(connection: Connection, files: list[Path]) -> None:
    await connection.execute(_LOCK_AND_PREPARE)
    applied = {row["name"] for row in await connection.fetch("select name from migrations")}
    if unknown := applied - {file.stem for file in files}:
        raise Conflict(
            f"A newer Highway Engine has used this database (migration {max(unknown)}). "
            "Upgrade this installation."
        )
    for file in files:
        if file.stem not in applied:
            await connection.execute(file.read_text(encoding="utf-8"))
            await connection.execute("insert into migrations (name) values ($1)", file.stem)
