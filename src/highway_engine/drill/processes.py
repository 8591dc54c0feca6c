"""`hwe` commands as processes that start in an instant, since a drill goes through hundreds."""

import multiprocessing
import os
import runpy
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

# Each is forked from a process that has imported the engine and done nothing else.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([__name__, "highway_engine.cli.serve", "highway_engine.api.server"])


class Process:
    def __init__(self, arguments: list[str], env: dict[str, str], logs: Path) -> None:
        self._logs = logs
        self._process = _forks.Process(target=_run_hwe, args=(arguments, env, logs))
        self._process.start()
        assert self._process.pid
        self.pid = self._process.pid

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    @property
    def log(self) -> str:
        with suppress(FileNotFoundError):
            return _log_path(self._logs, self.pid).read_text(errors="replace")
        return ""

    @property
    def has_started(self) -> bool:
        return any(words in self.log for words in ("The worker is ready", "The API is at"))

    def signal(self, number: signal.Signals) -> None:
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self._process.join()


def pid_of(worker_name: str) -> int:
    return int(worker_name.rpartition(":")[2])


def _log_path(logs: Path, pid: int) -> Path:
    return logs / f"{pid}.log"


def _run_hwe(arguments: list[str], env: dict[str, str], logs: Path) -> None:
    with _log_path(logs, os.getpid()).open("wb") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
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
