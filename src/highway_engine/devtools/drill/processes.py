"""`hwe` commands as processes that start in an instant, since a drill goes through thousands."""

import faulthandler
import multiprocessing
import os
import re
import runpy
import signal
import sys
import threading
from contextlib import nullcontext, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

from highway_engine.devtools.drill.clocks import FakeClock, clear_up_after

# Each is forked from a process that has imported the engine and done nothing else.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "highway_engine.devtools.drill.preload"])
_fresh = multiprocessing.get_context("spawn")
_serials = count(1)  # the system may use a process id twice


class Process:
    def __init__(
        self, arguments: list[str], env: dict[str, str], logs: Path, clock: FakeClock | None = None
    ) -> None:
        self._log_stem = logs / f"{next(_serials):05}-{arguments[0]}"
        self._has_started = False
        self._has_clock = clock is not None
        # A clock's library must be loaded with the program, so such a process is no fork.
        self._process = (_fresh if clock else _forks).Process(
            target=_run_hwe,
            args=(arguments, env | (clock.settings if clock else {}), self._log_stem),
        )
        with patch.dict(os.environ, clock.env) if clock else nullcontext():
            self._process.start()
        assert self._process.pid
        self.pid = self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    @property
    def exit_status(self) -> int | None:
        return self._process.exitcode

    @property
    def log(self) -> str:
        with suppress(FileNotFoundError):
            return _log_path(self._log_stem, self.pid).read_text(errors="replace")
        return ""

    @property
    def has_started(self) -> bool:
        if not self._has_started:
            self._has_started = bool(re.search("The worker is ready|The API is at", self.log))
        return self._has_started

    def signal(self, number: signal.Signals) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        """Also safe for a process that has ended, whose files it removes."""
        self.signal(signal.SIGKILL)
        self._process.join()
        if self._has_clock:
            clear_up_after(self.pid)


def pid_of(worker_name: str) -> int:
    return int(worker_name.rpartition(":")[2])


def _log_path(stem: Path, pid: int) -> Path:
    return Path(f"{stem}-{pid}.log")


def _run_hwe(arguments: list[str], env: dict[str, str], log_stem: Path) -> None:
    with _log_path(log_stem, os.getpid()).open("wb") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    faulthandler.enable()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["hwe", *arguments]
    runpy.run_module("highway_engine", run_name="__main__")


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
