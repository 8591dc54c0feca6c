"""Connections to the primary that know which of the server's processes they talk to."""

from __future__ import annotations

import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Self

import asyncpg
from asyncpg.connect_utils import SessionAttribute

CONNECT_SECONDS = 5

_DESCRIBE = """
select pg_backend_pid() as pid,
    (select backend_start from pg_stat_get_activity(pg_backend_pid())) as started_at,
    current_setting('transaction_read_only') = 'off' as is_writable,
    pg_is_in_recovery() as is_standby
"""

# A process id alone may name somebody else's session by now, or one on another server.
_END = """
select pg_terminate_backend(pid) from pg_stat_activity
where (pid, backend_start) in (select * from unnest($1::int[], $2::timestamptz[]))
"""

_BYTES_MOVED = slice(120, 136)  # tcpi_bytes_acked and tcpi_bytes_received, in Linux's tcp_info

if TYPE_CHECKING:
    _Connection = asyncpg.Connection[asyncpg.Record]
else:
    _Connection = asyncpg.Connection


class Session(_Connection):
    pid: int
    started_at: datetime
    is_writable: bool
    is_pooled: bool
    """Whether a pooler, such as PgBouncer, may give each transaction another server process.

    Then no state lasts between transactions: no prepared statement, setting, lock or LISTEN.
    """
    borrowers = 0
    uses = 0
    is_retired = False

    @property
    def unwrapped(self) -> Self:
        """A pool lends a proxy, through which this reaches the session itself."""
        return self

    def progress(self) -> object:
        """A value that changes with each use and, on Linux, with each byte that gets through."""
        if sys.platform == "linux":
            with suppress(OSError, AttributeError):  # not TCP, or closed
                sock = self._transport.get_extra_info("socket")  # type: ignore[attr-defined]
                info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_MOVED.stop)
                return self.uses, info[_BYTES_MOVED]
        return self.uses

    def borrow(self) -> None:
        self.borrowers += 1
        self.uses += 1

    def give_back(self) -> None:
        self.borrowers -= 1
        if self.is_retired:
            self.retire()

    def retire(self) -> None:
        """Close it now, or as soon as its borrower has finished."""
        self.is_retired = True
        if not self.borrowers:
            self.terminate()

    async def end_on_server(self, others: Sequence[Session]) -> None:
        """End closed sessions on the server, which may not notice and would keep their locks."""
        if direct := [other for other in others if not other.is_pooled]:
            await self.execute(_END, [s.pid for s in direct], [s.started_at for s in direct])


async def connect_to_best_host(
    url: str, statement_seconds: float | None = None, prepared_statements: int = 0
) -> Session:
    """Connect to a host of the URL that accepts writes or, if none does, to the first."""

    async def connect(wanted: SessionAttribute) -> Session:
        return await asyncpg.connect(
            url,
            connection_class=Session,
            target_session_attrs=wanted,
            timeout=CONNECT_SECONDS,
            command_timeout=statement_seconds,
            statement_cache_size=prepared_statements,
        )

    with suppress(asyncpg.TargetServerAttributeNotMatched):
        return await connect(SessionAttribute.read_write)
    return await connect(SessionAttribute.any)


async def open_session(
    url: str, *, statement_seconds: float = CONNECT_SECONDS, prepared_statements: int = 0
) -> Session:
    """Accepts a primary that is read-only for now, but no standby, whose data may be stale."""
    session = await connect_to_best_host(url, statement_seconds, prepared_statements)
    try:
        (row,) = await session.fetch(_DESCRIBE, timeout=CONNECT_SECONDS)
        session.pid, session.started_at = row["pid"], row["started_at"]
        session.is_writable = row["is_writable"]
        if row["is_standby"]:
            raise asyncpg.ReadOnlySQLTransactionError("the server is a standby")
    except BaseException:
        session.terminate()
        raise
    # At connection, a pooler reports a process id that is not the server's.
    session.is_pooled = session.pid != session.get_server_pid()
    return session
