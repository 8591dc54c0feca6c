"""Starts a model's process when it is needed, and lets it go."""

import asyncio
import atexit
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from highway_engine.llm.errors import ModelError, ModelUnavailable
from highway_engine.llm.local.home import Home, is_held, try_lock


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Lease:
    """This process's claim on a model, which runs for as long as anybody has one."""

    def __init__(self, source: str) -> None:
        self._home = Home(source)
        self._child: subprocess.Popen[bytes] | None = None
        self._claim = self._home.users_lock.open("a")
        fcntl.flock(self._claim, fcntl.LOCK_SH)

    async def ready(self, report: Callable[[str], None]) -> Path:
        home, started, reported = self._home, False, ""
        while not self._answers():
            if self._child:
                self._child.poll()
            if started and not is_held(home.server_lock):
                raise self._failure()
            started = started or self._start()
            await asyncio.sleep(0.1)
            status = home.status.read_text() if home.status.exists() else ""
            if status and status != reported and not status.startswith("!"):
                report(reported := status)
        return home.socket

    def release(self) -> None:
        """The last user to leave stops the process at once."""
        home = self._home
        self._claim.close()
        if (last := try_lock(home.users_lock)) is None:
            return
        with last, suppress(ProcessLookupError, ValueError):
            if is_held(home.server_lock):
                os.kill(int(home.server_lock.read_text()), signal.SIGKILL)  # it keeps no state
                while is_held(home.server_lock):
                    time.sleep(0.01)
        if self._child:
            self._child.wait()

    def _answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return probe.connect_ex(str(self._home.socket)) == 0

    def _start(self) -> bool:
        home = self._home
        if (lock := try_lock(home.server_lock)) is None:
            return False
        with lock, home.log.open("w") as log:
            home.status.write_text("")
            lock.truncate(0)
            # It inherits the lock, and has its own session so that it outlives a killed worker.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "highway_engine.llm.local.server", home.source],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            lock.write(str(self._child.pid))
        return True

    def _failure(self) -> ModelError:
        status = self._home.status.read_text()
        if status.startswith("!"):
            return ModelError(status[1:])
        return ModelUnavailable(
            "The local model's process ended while it loaded, most likely for lack of memory "
            f"(the built-in model takes about 7 GB). Its log is {self._home.log}."
        )


_leases: dict[str, Lease] = {}


async def running_model(name: str, report: Callable[[str], None] = to_stderr) -> Path:
    """The socket of a loaded model, which this process holds until it ends."""
    if name not in _leases:
        if not find_spec("mistralrs"):
            raise ModelError(
                "A local model needs the package `mistralrs`, which is not installed here. "
                "Set HWE_MODEL to a model of Ollama, OpenAI or Anthropic."
            )
        folder = Path(name).expanduser()
        _leases[name] = Lease(str(folder.resolve()) if folder.is_dir() else name)
    return await _leases[name].ready(report)


@atexit.register
def release_models() -> None:
    while _leases:
        _leases.popitem()[1].release()
