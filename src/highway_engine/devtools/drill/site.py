"""An installation that is the drill's alone: a database behind a proxy, an API and workers."""

import os
import secrets
import shutil
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from highway_engine.core.errors import Unavailable
from highway_engine.devtools.drill.clocks import FakeClock, library
from highway_engine.devtools.drill.plan import Kind
from highway_engine.devtools.drill.postgres import Postgres, Replica
from highway_engine.devtools.drill.processes import Process, pid_of
from highway_engine.devtools.drill.proxy import Proxy
from highway_engine.devtools.drill.report import Report, Violation
from highway_engine.devtools.drill.shared_state import SharedState
from highway_engine.store.store import Store

WORKERS = 3
SECONDS_AS_ZOMBIE = 3
_TAKEOVER_POLL_SECONDS = 0.25

_USERS_SETTINGS = ("HWE_", "OLLAMA_", "OPENAI_", "ANTHROPIC_", "OTEL_", "PG")

# Only the native runtime gives runs an owner.
_WORKERS = """
select name, runtime <> 'native' or exists (
    select from runs where owner = w.id and status = 'running'
) from workers w
"""

# Each owner has an epoch of its own, which must not come back after another's.
STALE_WRITES = """
select run_id::text, min(seq) from (
    select run_id, seq,
        epoch <> lag(epoch) over (partition by run_id order by seq) as follows_another,
        seq > min(seq) over (partition by run_id, epoch) as wrote_before
    from events where epoch is not null
) e where follows_another and wrote_before group by run_id
"""


class Site:
    """Only one thread may use it. That thread must `supervise` it often."""

    def __init__(
        self,
        folder: Path,
        env: dict[str, str],
        imports: Sequence[str],
        shared: SharedState,
        report: Report,
    ) -> None:
        (folder / "logs").mkdir(parents=True)
        self._folder = folder
        self._victims = shared.victims
        self._report = report
        self._database_folders = (folder / f"database-{number}" for number in count(1))
        self.database = Postgres(next(self._database_folders), with_clock=bool(library()))
        self._old_database: Postgres | None = None
        self.proxy = Proxy(self.database.url)
        self._env = _environment(folder, f"{self.proxy.url}?sslmode=disable") | env
        modules = "highway_engine.devtools.drill.workflows", *imports
        self._imports = [word for module in modules for word in ("--import", module)]
        self._port = _free_port()
        self.url = f"http://127.0.0.1:{self._port}/api/v1"
        self.size = WORKERS
        self.release: dict[str, str] = {}
        """Settings for the processes that start from now on."""
        self.api: Process | None = None
        self.workers: list[Process] = []
        # The stages of a frozen worker, in order.
        self._frozen: dict[Process, float] = {}  # how long to oversleep
        self._taken_over: dict[Process, float] = {}  # until when
        self._zombies: dict[Process, float] = {}  # until when
        self._draining: list[Process] = []
        self._next_poll_at = 0.0

    def start_up(self) -> None:
        self.supervise()
        for process in filter(None, (self.api, *self.workers)):
            while not process.has_started:
                if not process.alive:
                    cause = process.log.strip().rpartition("\n")[2].removeprefix("Error: ")
                    raise Unavailable(f"The drill's engine did not start. {cause}")
                time.sleep(0.02)

    async def issue_token(self) -> str:
        async with Store.open(self.database.url, str) as store:
            expires_at = datetime.now(UTC) + timedelta(days=30)
            return (await store.tokens.issue("drill", "drill@localhost", expires_at))[0]

    @property
    def has_no_stragglers(self) -> bool:
        """No worker that was frozen or drained is still running."""
        return not (self._frozen or self._taken_over or self._zombies or self._draining)

    def has_started(self) -> bool:
        """A full set of processes is up, and none of them is on its way out."""
        has_all_workers = len(self.workers) == self.size and self.api not in self._draining
        return has_all_workers and all(
            each and each.has_started for each in (self.api, *self.workers)
        )

    def has_recovered(self) -> bool:
        """Every process is up, and the engine has given up every worker that was lost."""
        pids = {worker.pid for worker in self.workers}
        return (
            self.has_no_stragglers and self.has_started() and set(self._registered() or ()) == pids
        )

    def busy_workers(self) -> list[Process]:
        """Those with a step under way."""
        is_busy = self._registered() or {}
        return [worker for worker in self.workers if is_busy.get(worker.pid)]

    def kill(self, worker: Process) -> None:
        self._victims[worker.pid] = Kind.KILL, time.time()
        worker.kill()
        self.workers.remove(worker)

    def kill_api(self) -> None:
        if self.api:
            self.api.kill()
        self.api = None

    def freeze(self, worker: Process, oversleep: float) -> None:
        """It wakes `oversleep` seconds after its takeover: soon, while its runs are still alive."""
        self._victims[worker.pid] = Kind.FREEZE, time.time()
        worker.signal(signal.SIGSTOP)
        self.workers.remove(worker)
        self._frozen[worker] = oversleep

    def drain(self, process: Process) -> None:
        """SIGTERM. A worker is replaced at once, and the API when its port is free."""
        process.signal(signal.SIGTERM)
        self._draining.append(process)
        if process in self.workers:
            self.workers.remove(process)

    def keep_only(self, worker: Process) -> None:
        """The others are not replaced until `size` is raised."""
        self.size = 1
        for other in [other for other in self.workers if other is not worker]:
            self.drain(other)

    def add_worker_with_clock(self) -> tuple[Process, FakeClock]:
        clock = FakeClock(self._folder / "clock")
        clock.step(0)
        return self._add_worker(clock), clock

    def replace_database(self) -> Replica:
        """A new replica, for the caller to promote. The old primary stays until `clear_up`."""
        replica = Replica(self.database, next(self._database_folders))
        self._old_database, self.database = self.database, replica
        return replica

    def clear_up(self) -> None:
        """Remove what a fault has left behind, once the engine has got over it."""
        self.proxy.cut_silent()
        if old := self._old_database:
            self._old_database = None
            old.close()
            shutil.rmtree(old.folder)

    def supervise(self) -> None:
        """Do what a process supervisor would, and wake the workers that have slept enough."""
        for process in [process for process in self._draining if not process.alive]:
            self._draining.remove(process)
            process.kill()
            if process.exit_status:
                self._note_death(process)
            if process is self.api:
                self.api = None
        if not (self.api and (self.api in self._draining or self._still_runs(self.api))):
            self.api = self._start(["serve", "--no-worker", "--port", str(self._port)])
        self.workers = list(filter(self._still_runs, self.workers))
        while len(self.workers) < self.size:
            self._add_worker()
        if self._frozen and time.monotonic() > self._next_poll_at:
            self._notice_takeovers()
        for worker in _take_due(self._taken_over):
            worker.signal(signal.SIGCONT)
            self._zombies[worker] = time.monotonic() + SECONDS_AS_ZOMBIE
        for worker in filter(self._still_runs, _take_due(self._zombies)):
            self.drain(worker)

    def check_fencing(self) -> None:
        for run_id, seq in self.database.sql(STALE_WRITES):
            self._report.violate(Violation.STALE_WRITE, f"run {run_id}, event {seq}")

    def close(self) -> None:
        victims = *self._frozen, *self._taken_over, *self._zombies, *self._draining
        for process in filter(None, (self.api, *self.workers, *victims)):
            process.kill()
        self.proxy.close()
        for database in filter(None, (self.database, self._old_database)):
            database.close()

    def _notice_takeovers(self) -> None:
        self._next_poll_at = time.monotonic() + _TAKEOVER_POLL_SECONDS
        if (pids := self._registered()) is not None:
            for worker in [worker for worker in self._frozen if worker.pid not in pids]:
                self._taken_over[worker] = time.monotonic() + self._frozen.pop(worker)

    def _registered(self) -> dict[int, bool] | None:
        """The workers that the engine takes for alive, and whether each is busy."""
        rows = self.database.ask(_WORKERS)
        return None if rows is None else {pid_of(name): is_busy for name, is_busy in rows}

    def _still_runs(self, process: Process) -> bool:
        """A process may exit if it starts without a database. A later exit is a violation."""
        alive = process.alive
        if not alive and process.has_started:
            self._note_death(process)
        return alive

    def _note_death(self, process: Process) -> None:
        detail = f"process {process.pid}, with the exit status {process.exit_status}"
        self._report.violate(Violation.PROCESS_DIED, detail)

    def _add_worker(self, clock: FakeClock | None = None) -> Process:
        worker = self._start(["worker"], clock)
        self._victims.pop(worker.pid, None)  # the id is another process's now
        self.workers.append(worker)
        return worker

    def _start(self, arguments: list[str], clock: FakeClock | None = None) -> Process:
        env = self._env | self.release
        return Process([*arguments, *self._imports], env, self._folder / "logs", clock)


def _environment(folder: Path, url: str) -> dict[str, str]:
    """The user's, without their database, models or collector. Their Temporal cluster stays."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("HWE_TEMPORAL_") or not name.startswith(_USERS_SETTINGS)
    }
    return kept | {"HWE_DATABASE_URL": url, "HWE_DATA_DIR": str(folder), "no_proxy": "127.0.0.1"}


def _free_port() -> int:
    """Below those that the system hands out, so that it stays free while the API restarts."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def _take_due(deadlines: dict[Process, float]) -> list[Process]:
    due = [process for process, at in deadlines.items() if at <= time.monotonic()]
    for process in due:
        del deadlines[process]
    return due
