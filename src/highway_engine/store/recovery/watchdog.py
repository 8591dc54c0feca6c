"""Finds and replaces this process's connections that are still open but no longer usable.

A read-only connection is replaced, since a new one may reach a writable server. So is a silent
one, whose packets the network drops without telling either end.
"""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime

from async_lru import alru_cache

from highway_engine.core.clock import JUMP_SECONDS, Clock
from highway_engine.core.errors import Unavailable
from highway_engine.store.database.notifier import Notifier
from highway_engine.store.database.pool import Database, Row, fresh_session, outages
from highway_engine.store.database.sessions import Session
from highway_engine.store.scheduling.due_times import bring_forward
from highway_engine.store.scheduling.worker_leases import FORGET_LOCKS, LEASE_SECONDS

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
QUIET_POLLS = 3
"""After a connection has made no progress for this many polls, the server is asked about it."""
CHECK_SECONDS = 3
ABANDONED_SECONDS = 5
SWEEPS = 10
"""A pooler is searched for read-only sessions until this many searches have found none."""

# `others_behind` is how far the live workers' clocks are behind the database's.
_PROBE = """
select current_setting('transaction_read_only') = 'off' as is_writable, clock_timestamp() as time,
    coalesce(percentile_disc(0.5) within group (order by clock_behind), 0) as others_behind
from workers where heartbeat_at between now() - make_interval(secs => $1) and clock_timestamp()
"""

# The sessions that are working or waiting for a lock, rather than waiting for their client.
_BUSY_SESSIONS = """
select pid, backend_start, extract(epoch from clock_timestamp() - query_start)::float8 as seconds
from pg_stat_activity
where datname = current_database() and usename = session_user and pid <> pg_backend_pid()
    and state not like 'idle%' and wait_event_type is distinct from 'Client'
"""

# The engine's transactions that wait for their client. Those in $1 and $2 were found at the same
# statement by the check before, and are ended. No time is compared, since the clock may step.
_END_ABANDONED = """
select pid, state_change, case
    when (pid, state_change) in (select * from unnest($1::int[], $2::timestamptz[]))
    then pg_terminate_backend(pid) end as was_ended
from pg_stat_activity
where datname = current_database() and usename = session_user
    and application_name = 'highway-engine transaction' and wait_event_type = 'Client'
"""

_WRITE = """
insert into installation default values on conflict (is_only) do update set is_only = true
"""
_WRITE_NOTHING = "update installation set is_only = true where false"


class Watchdog:
    def __init__(
        self, url: str, writer: Database, reader: Database, notifier: Notifier, clock: Clock
    ) -> None:
        self._url = url
        self._writer = writer
        self._reader = reader
        self._notifier = notifier
        self._clock = clock
        self._quiet: dict[Session, tuple[object, int]] = {}
        self._sweeps_left = 0
        self._last_time: datetime | None = None
        self._was_down = False
        self._was_read_only = False
        # Anybody may ask for health, so a flood of requests shares a few writes.
        self.check = alru_cache(maxsize=1, ttl=0.1)(self._check)

    async def probe(self) -> None:
        """Compare clocks with the database, and replace the connections that cannot write."""
        asked_at = self._clock.steady.seconds()
        (row,) = await self._writer.fetch(_PROBE, LEASE_SECONDS)
        is_writable, time = row["is_writable"], row["time"]
        self._clock.steady.follow(time.timestamp(), asked_at, row["others_behind"])
        await self._retire_read_only(is_writable)
        if is_writable:
            if self._was_down:
                await self._writer.fetch(FORGET_LOCKS)
            if self._last_time and (self._last_time - time).total_seconds() > JUMP_SECONDS:
                await bring_forward(self._reader, self._last_time)
            self._last_time = time
        self._was_down = not is_writable

    async def keep_probing(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self.probe()
            except Unavailable as error:
                if not self._was_down:
                    logger.warning("The database is away (%s).", type(error.__cause__).__name__)
                self._was_down = True

    async def watch_for_silence(self) -> None:
        """It counts polls, not seconds, so that a blocked event loop is not taken for silence."""
        stalled: list[Session] = []
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._sample_progress()
            # An answer that was on its way when the server was asked has had time to arrive.
            if silent := [session for session in self._waiting(QUIET_POLLS) if session in stalled]:
                await self._replace(silent)
            stalled = await self._stalled(QUIET_POLLS)

    async def end_abandoned_transactions(self) -> None:
        """Free the rows that another process of the engine had locked when it froze."""
        waiting: list[Row] = []
        while True:
            await asyncio.sleep(ABANDONED_SECONDS)
            pids, times = [row["pid"] for row in waiting], [row["state_change"] for row in waiting]
            with suppress(Unavailable):
                waiting = await self._writer.fetch(_END_ABANDONED, pids, times)
                if any(row["was_ended"] for row in waiting):
                    logger.warning("Ended the transaction of a process that has stopped answering.")

    async def _check(self) -> None:
        """Raise `Unavailable` unless a write commits in time, and no connection seems silent."""
        with outages():
            async with asyncio.timeout(CHECK_SECONDS):
                await _fetch_cancellably(self._writer, _WRITE)
                if self._reader.has_room:  # slow queries that fill the pool are no outage
                    await _fetch_cancellably(self._reader, _WRITE_NOTHING)
                if await self._stalled(QUIET_POLLS - 1):
                    raise TimeoutError

    async def _retire_read_only(self, is_writable: bool) -> None:
        if is_writable == self._was_read_only:
            self._was_read_only = not is_writable
            logger.warning("The database %s.", "takes writes" if is_writable else "is read-only")
        if not is_writable:
            self._sweeps_left = SWEEPS
        if self._sweeps_left:
            pools = self._writer, self._reader
            ended = await asyncio.gather(*(db.end_read_only_sessions() for db in pools))
            self._sweeps_left = SWEEPS if any(ended) else self._sweeps_left - 1
        for session in self._sessions():
            if not (is_writable and session.is_writable):
                session.retire()

    def _sessions(self) -> list[Session]:
        return [*self._writer.sessions(), *self._reader.sessions(), *self._notifier.sessions()]

    def _sample_progress(self) -> None:
        before, self._quiet = self._quiet, {}
        for session in self._sessions():
            if session.borrowers:
                progress = session.progress()
                earlier, polls = before.get(session, (None, 0))
                self._quiet[session] = progress, polls + 1 if progress == earlier else 1

    def _waiting(self, polls: int) -> list[Session]:
        """The connections that have been in use, with no progress, for this many polls."""
        return [
            session
            for session, (progress, count) in self._quiet.items()
            if count >= polls and session.borrowers and session.progress() == progress
        ]

    async def _stalled(self, polls: int) -> list[Session]:
        """The waiting connections for which the server is doing no work, if it can be asked."""
        if not (waiting := self._waiting(polls)):
            return []
        try:
            async with fresh_session(self._url) as own:
                rows = await own.fetch(_BUSY_SESSIONS)
        except Unavailable:
            return []
        # Behind a pooler a statement's client is unknown, so any slow one may be ours.
        if own.is_pooled and any(abs(row["seconds"]) >= POLL_SECONDS for row in rows):
            return []
        busy = set() if own.is_pooled else {(row["pid"], row["backend_start"]) for row in rows}
        still_waiting = self._waiting(polls)
        return [s for s in waiting if s in still_waiting and (s.pid, s.started_at) not in busy]

    async def _replace(self, silent: list[Session]) -> None:
        """Close idle connections too: they are probably silent, and each is as slow to detect."""
        logger.warning("The database has gone silent on open connections. Reconnecting.")
        closed = [s for s in self._sessions() if s in silent or not s.borrowers]
        for old in closed:
            old.terminate()
        with suppress(Unavailable):
            async with fresh_session(self._url) as session:
                await session.end_on_server(closed)


async def _fetch_cancellably(db: Database, sql: str) -> None:
    """On cancellation, return at once instead of waiting for the server to confirm it."""
    task = asyncio.create_task(db.fetch(sql))
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        raise
