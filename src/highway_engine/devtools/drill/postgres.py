"""Embedded PostgreSQL servers to crash, replicate, promote and demote."""

import asyncio
import os
import signal
import subprocess
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from highway_engine.core.errors import Unavailable
from highway_engine.devtools.drill.clocks import FakeClock, clear_up_after
from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.store.database.pool import Connection, connect, outages
from highway_engine.store.embedded import embedded_database, postgres_program, postmaster_pid

T = TypeVar("T")

_TIMEOUT_SECONDS = 120

_END_OF_WAL = """
select case when pg_is_in_recovery() then pg_last_wal_replay_lsn()
            else pg_current_wal_flush_lsn() end::text
"""


class Postgres:
    """The server of a data folder. It is started if need be, and again whenever it dies."""

    def __init__(self, folder: Path, *, with_clock: bool = False) -> None:
        """`with_clock` lets `clock` step the time of a server that is not running yet."""
        self.folder = folder
        self._cluster = _cluster_in(folder)
        self._resources = ExitStack()
        self.has_clock = with_clock
        self.clock = FakeClock(self._cluster / "clock")
        # The server runs in its folder, and may have no right to the folder's full path.
        env = FakeClock(Path("clock")).env
        launcher = ["/usr/bin/env", *map("=".join, env.items())] if with_clock else []
        self.url = self._resources.enter_context(embedded_database(folder, launcher))
        # A loop in a thread of its own, since the caller may be inside another.
        self._thread = self._resources.enter_context(ThreadPoolExecutor(1))
        self._loop = self._resources.enter_context(closing(asyncio.new_event_loop()))
        self._connection: Connection | None = None
        self._resources.callback(lambda: self._run(self._disconnect()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def ask(self, sql: str) -> list[Any] | None:
        """The rows, or None if the server is down or has been since the last question."""
        with suppress(Unavailable):
            return self._run(self._fetch(sql))
        return None

    def sql(self, sql: str) -> list[Any]:
        """The rows, once the server is up."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while (rows := self.ask(sql)) is None:
            self._pause(deadline)
        return rows

    def crash(self, how: signal.Signals = signal.SIGKILL) -> None:
        """It comes back by itself, and recovers from its write-ahead log."""
        self.sql("select")
        if pid := postmaster_pid(self.folder):
            os.kill(pid, how)
            self._wait(lambda: postmaster_pid(self.folder) != pid)
            if self.has_clock:
                clear_up_after(pid)

    def set_read_only(self, read_only: bool) -> None:
        """As a provider does when a disk is full. Open connections stay, and are affected too."""
        self.sql(f"alter system set default_transaction_read_only = {read_only}")
        self.sql("select pg_reload_conf()")

    def demote(self) -> None:
        """Stop it abruptly, and bring it back as a reader that follows nobody."""
        (self._cluster / "standby.signal").touch()
        self.crash(signal.SIGQUIT)  # unlike SIGKILL, this ends its sessions at once
        self._wait(lambda: self.sql("select pg_is_in_recovery()")[0][0])

    def promote(self) -> None:
        """Make a replica or a demoted server accept writes."""
        self.sql("select pg_promote(wait => false)")
        self._wait(lambda: not self.sql("select pg_is_in_recovery()")[0][0])

    def _run(self, work: Coroutine[None, None, T]) -> T:
        return self._thread.submit(self._loop.run_until_complete, work).result()

    async def _fetch(self, sql: str) -> list[Any]:
        self._connection = self._connection or await connect(self.url)
        try:
            with outages():
                return await self._connection.fetch(sql, timeout=_TIMEOUT_SECONDS)
        except Unavailable:
            await self._disconnect()
            raise

    async def _disconnect(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None

    def _wait(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not condition():
            self._pause(deadline)

    def _pause(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise Unavailable(f"The PostgreSQL server in {self.folder} does not respond.")
        time.sleep(0.05)


class Replica(Postgres):
    """An asynchronous streaming replica in a new folder. Once promoted, it can have its own."""

    def __init__(self, primary: Postgres, folder: Path) -> None:
        self._primary = primary
        primary.sql("select")  # waits out a crash
        with ExitStack() as undo:
            self._link = undo.enter_context(closing(Proxy(primary.url)))
            _copy(self._link.url, _cluster_in(folder))
            super().__init__(folder, with_clock=primary.has_clock)
            self._resources.push(undo.pop_all())

    def catch_up(self) -> None:
        """Return once it has all that the primary had committed at the call. This ends a `lag`."""
        self._link.come_back()
        ((end,),) = self._primary.sql(_END_OF_WAL)
        self._wait(lambda: self.sql(f"select pg_last_wal_replay_lsn() >= '{end}'")[0][0])

    def lag(self) -> None:
        """It has all that was committed before the call, and gets nothing from its return on."""
        self.catch_up()
        self._link.go_away()

    def take_over(self) -> None:
        """A failover, after which the old primary is a reader. Only a `lag` loses commits."""
        self._primary.demote()
        if not self._link.is_away:
            self.catch_up()
        self.promote()
        self._link.go_away()


def _cluster_in(folder: Path) -> Path:
    return folder / "postgres" / "data"


def _copy(primary_url: str, cluster: Path) -> None:
    cluster.parent.mkdir(mode=0o700, parents=True)
    options = "--checkpoint=fast", "--write-recovery-conf", "--no-sync", "--no-manifest"
    command = [postgres_program("pg_basebackup"), "-d", primary_url, "-D", cluster, *options]
    done = subprocess.run([*map(str, command)], env={}, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"Could not make a replica: {done.stderr}")
    with (cluster / "postgresql.auto.conf").open("a") as settings:
        settings.write("wal_retrieve_retry_interval = '100ms'\n")
