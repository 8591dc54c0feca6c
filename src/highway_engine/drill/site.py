"""An installation that is the drill's alone, and the ways to hurt it."""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

from highway_engine.core.errors import Unavailable
from highway_engine.drill.plan import Fault, Kind
from highway_engine.drill.processes import Process, pid_of
from highway_engine.drill.report import Report, Violation
from highway_engine.store.database import connect, outages
from highway_engine.store.embedded import embedded_database, postmaster_pid
from highway_engine.store.store import Store

WORKERS = 3
SECONDS_AS_ZOMBIE = 3
_ROLL_CALL_SECONDS = 0.25

_USERS_SETTINGS = ("HWE_", "OLLAMA_", "OPENAI_", "ANTHROPIC_", "OTEL_", "PG")

_DISCONNECT = """
select count(pg_terminate_backend(pid)) from pg_stat_activity
where backend_type = 'client backend' and pid <> pg_backend_pid()
"""

_STALE_WRITES = """
select run_id::text, min(seq) from (
    select run_id, seq, epoch, max(epoch) over (partition by run_id order by seq) as latest
    from events
) e where epoch < latest group by run_id
"""


class Site:
    """Only one thread may use it. That thread must `tend` it often."""

    def __init__(
        self, folder: Path, url: str, env: dict[str, str], imports: Sequence[str], report: Report
    ) -> None:
        self._folder = folder
        self._database_url = url
        self._report = report
        self._env = _environment(folder, url) | env
        self._imports = [word for module in imports for word in ("--import", module)]
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/api/v1"
        self.token = asyncio.run(self._issue_token())
        self._api: Process | None = None
        self._workers: list[Process] = []
        # The stages of a frozen worker, in order.
        self._frozen: dict[Process, Fault] = {}
        self._taken_over: dict[Process, float] = {}  # until when
        self._zombies: dict[Process, float] = {}  # until when
        self._draining: list[Process] = []
        self._roll_call_at = 0.0

    @classmethod
    @contextmanager
    def open(
        cls, folder: Path, env: dict[str, str], imports: Sequence[str], report: Report
    ) -> Iterator[Self]:
        (folder / "logs").mkdir()
        with (
            embedded_database(folder) as url,
            closing(cls(folder, url, env, imports, report)) as site,
        ):
            site._start_up()
            yield site

    @property
    def is_calm(self) -> bool:
        """No worker that was frozen has anything left to say."""
        return not (self._frozen or self._taken_over or self._zombies)

    def inject(self, fault: Fault) -> bool:
        """False if what it would hurt is not up yet."""
        match fault.kind:
            case Kind.KILL | Kind.FREEZE:
                return self._hurt_worker(fault)
            case Kind.API:
                if not (self._api and self._api.has_started):
                    return False
                self._api.kill()
                self._api = None
            case Kind.CRASH:
                if not (self._ask("select 1") and (pid := postmaster_pid(self._folder))):
                    return False
                os.kill(pid, signal.SIGKILL)
            case Kind.DISCONNECT:
                return self._ask(_DISCONNECT) is not None
        return True

    def tend(self) -> None:
        """Do what a process supervisor would, and wake the workers that have slept enough."""
        if not (self._api and self._still_runs(self._api)):
            self._api = self._start("serve", "--no-worker", "--port", str(self._port))
        self._workers = list(filter(self._still_runs, self._workers))
        while len(self._workers) < WORKERS:
            self._workers.append(self._start("worker"))
        if self._frozen and time.monotonic() > self._roll_call_at:
            self._call_roll()
        for worker in _take_due(self._taken_over):
            worker.signal(signal.SIGCONT)
            self._zombies[worker] = time.monotonic() + SECONDS_AS_ZOMBIE
        for worker in filter(self._still_runs, _take_due(self._zombies)):
            worker.signal(signal.SIGTERM)
            self._draining.append(worker)
        self._draining = [worker for worker in self._draining if worker.alive]

    def check_fencing(self) -> bool:
        """False if the database is not up yet."""
        rows = self._ask(_STALE_WRITES)
        for run_id, seq in rows or ():
            self._report.violate(Violation.STALE_WRITE, f"run {run_id}, event {seq}")
        return rows is not None

    def close(self) -> None:
        victims = *self._frozen, *self._taken_over, *self._zombies, *self._draining
        for process in filter(None, (self._api, *self._workers, *victims)):
            process.kill()

    def _start_up(self) -> None:
        self.tend()
        for process in filter(None, (self._api, *self._workers)):
            while not process.has_started:
                if not process.alive:
                    cause = process.log.strip().rpartition("\n")[2].removeprefix("Error: ")
                    raise Unavailable(f"The drill's engine did not start. {cause}")
                time.sleep(0.02)

    def _hurt_worker(self, fault: Fault) -> bool:
        pids = self._registered_pids() or ()
        working = [worker for worker in self._workers if worker.pid in pids]
        if not working:
            return False
        victim = working[fault.victim % len(working)]
        self._workers.remove(victim)
        self._report.victims[victim.pid] = fault.kind, datetime.now(UTC)
        if fault.kind is Kind.KILL:
            victim.kill()
        else:
            victim.signal(signal.SIGSTOP)
            self._frozen[victim] = fault
        return True

    def _call_roll(self) -> None:
        self._roll_call_at = time.monotonic() + _ROLL_CALL_SECONDS
        if (pids := self._registered_pids()) is not None:
            for worker in [worker for worker in self._frozen if worker.pid not in pids]:
                self._taken_over[worker] = time.monotonic() + self._frozen.pop(worker).oversleep

    def _registered_pids(self) -> set[int] | None:
        rows = self._ask("select name from workers")
        return None if rows is None else {pid_of(name) for (name,) in rows}

    def _still_runs(self, process: Process) -> bool:
        """One that finds no database as it starts may give up. After that, it must hold on."""
        alive = process.alive
        if not alive and process.has_started:
            self._report.violate(Violation.PROCESS_DIED, f"process {process.pid}")
        return alive

    def _start(self, *arguments: str) -> Process:
        return Process([*arguments, *self._imports], self._env, self._folder / "logs")

    def _ask(self, sql: str) -> list[Any] | None:
        async def fetch() -> list[Any]:
            connection = await connect(self._database_url)
            try:
                with outages:
                    return await connection.fetch(sql, timeout=600)
            finally:
                connection.terminate()

        with suppress(Unavailable):
            return asyncio.run(fetch())
        return None

    async def _issue_token(self) -> str:
        async with Store.open(self._database_url, str) as store:
            expires_at = datetime.now(UTC) + timedelta(days=30)
            return (await store.tokens.issue("drill", "drill@localhost", expires_at))[0]


def _environment(folder: Path, url: str) -> dict[str, str]:
    """The user's, without their database, models or collector. Their Temporal cluster stays."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("HWE_TEMPORAL_") or not name.startswith(_USERS_SETTINGS)
    }
    return kept | {"HWE_DATABASE_URL": url, "HWE_DATA_DIR": str(folder), "no_proxy": "127.0.0.1"}


def _take_due(deadlines: dict[Process, float]) -> list[Process]:
    due = [process for process, at in deadlines.items() if at <= time.monotonic()]
    for process in due:
        del deadlines[process]
    return due
