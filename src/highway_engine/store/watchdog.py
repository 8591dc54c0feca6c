"""Finds this process's connections that have gone bad without breaking, and replaces them.

A connection is bad if it is read-only, since new ones may reach a server that is not, or if it is
silent: the network drops what it carries and tells neither end.
"""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress

from async_lru import alru_cache

from highway_engine.core import clock
from highway_engine.core.errors import Unavailable
from highway_engine.store.database import Database, fresh_session, outages
from highway_engine.store.doorbell import Doorbell
from highway_engine.store.presence import FORGET_LOCKS, OTHERS_BEHIND
from highway_engine.store.sessions import Session

logger = logging.getLogger(__name__)

LOOK_SECONDS = 1
QUIET_LOOKS = 3
"""After this many looks at a connection that waits in vain, the server is asked about it."""
CHECK_SECONDS = 3
SWEEPS = 10
"""A pooler is searched for read-only sessions until this many looks have found none."""

_PROBE = f"""
select current_setting('transaction_read_only') = 'off',
    extract(epoch from clock_timestamp())::float8, {OTHERS_BEHIND}
"""

# The sessions that are working or waiting for a lock, rather than waiting for their client.
_AT_WORK = """
select pid, backend_start, extract(epoch from clock_timestamp() - query_start)::float8
from pg_stat_activity
where datname = current_database() and usename = session_user and pid <> pg_backend_pid()
    and state not like 'idle%' and wait_event_type is distinct from 'Client'
"""

_WRITE = """
insert into installation default values on conflict (is_only) do update set is_only = true
"""
_WRITE_NOTHING = "update installation set is_only = true where false"


class Watchdog:
    def __init__(self, url: str, writer: Database, reader: Database, doorbell: Doorbell) -> None:
        self._url = url
        self._writer = writer
        self._reader = reader
        self._doorbell = doorbell
        self._quiet: dict[Session, tuple[object, int]] = {}
        self._sweeps_left = 0
        self._was_away = False
        self._was_read_only = False
        # Anybody may ask for health, so a flood of them shares a few writes.
        self.check = alru_cache(maxsize=1, ttl=0.1)(self._check)

    async def probe(self) -> None:
        """Compare clocks with the database, and replace the connections that cannot write."""
        asked_at = clock.steady.seconds()
        ((is_writable, time, others_behind),) = await self._writer.fetch(_PROBE)
        clock.steady.follow(time, asked_at, others_behind)
        if not is_writable:
            self._sweeps_left = SWEEPS
        if self._sweeps_left:
            pools = self._writer, self._reader
            ended = await asyncio.gather(*(db.end_read_only_sessions() for db in pools))
            self._sweeps_left = SWEEPS if any(ended) else self._sweeps_left - 1
        for session in self._sessions():
            if not (is_writable and session.is_writable):
                session.retire()
        if is_writable == self._was_read_only:
            self._was_read_only = not is_writable
            logger.warning("The database %s.", "takes writes" if is_writable else "is read-only")
        if is_writable and self._was_away:
            await self._writer.fetch(FORGET_LOCKS)
        self._was_away = not is_writable

    async def keep_probing(self) -> None:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                await self.probe()
            except Unavailable as error:
                if not self._was_away:
                    logger.warning("The database is away (%s).", type(error.__cause__).__name__)
                self._was_away = True

    async def watch_for_silence(self) -> None:
        """It counts looks, not seconds, so that a blocked event loop is not taken for silence."""
        neglected: dict[Session, object] = {}
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            overdue = self._overdue()
            # An answer that was on its way when the server was asked has had time to arrive.
            silent = [s for s in overdue if s in neglected and neglected[s] == overdue[s]]
            neglected = {}
            with suppress(Unavailable):
                if silent:
                    await self._replace(silent)
                elif overdue:
                    neglected = {s: overdue[s] for s in await self._not_at_work(overdue)}

    async def _check(self) -> None:
        """Raise `Unavailable` unless a write commits in time."""
        with outages:
            async with asyncio.timeout(CHECK_SECONDS):
                await _abandonable(self._writer, _WRITE)
                if self._reader.has_room:  # slow queries that fill the pool are no outage
                    await _abandonable(self._reader, _WRITE_NOTHING)

    def _sessions(self) -> list[Session]:
        return [*self._writer.sessions(), *self._reader.sessions(), *self._doorbell.sessions()]

    def _overdue(self) -> dict[Session, object]:
        """The connections that have been waiting for a while, each with its progress."""
        before, self._quiet = self._quiet, {}
        for session in self._sessions():
            if session.borrowers:
                progress = session.progress()
                earlier, looks = before.get(session, (None, 0))
                self._quiet[session] = progress, looks + 1 if progress == earlier else 1
        return {s: progress for s, (progress, looks) in self._quiet.items() if looks >= QUIET_LOOKS}

    async def _not_at_work(self, overdue: Collection[Session]) -> list[Session]:
        async with fresh_session(self._url) as session:
            at_work = await session.fetch(_AT_WORK)
        if session.is_pooled:  # there is no telling whose a statement is, so any slow one counts
            is_any_slow = any(abs(row[2]) >= LOOK_SECONDS for row in at_work)
            return [] if is_any_slow else list(overdue)
        busy = {(row[0], row[1]) for row in at_work}
        return [s for s in overdue if (s.pid, s.started_at) not in busy]

    async def _replace(self, silent: list[Session]) -> None:
        """The idle ones go too: they are probably silent, and each would take as long to find."""
        logger.warning("The database has gone silent on open connections. Reconnecting.")
        closed = [s for s in self._sessions() if s in silent or not s.borrowers]
        for old in closed:
            old.terminate()
        async with fresh_session(self._url) as session:
            await session.end_on_server(closed)


async def _abandonable(db: Database, sql: str) -> None:
    """A statement that is cancelled waits for the server to confirm it, which may take long."""
    task = asyncio.create_task(db.fetch(sql))
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        raise
