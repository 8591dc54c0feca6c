"""Starts a local model's process when it is needed, and stops it when it is not."""

import asyncio
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from highway_engine.llm import ModelError, ModelUnavailable
from highway_engine.small_models.local.files import ModelFiles, is_held, try_lock


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def shutting_down() -> ModelUnavailable:
    return ModelUnavailable("The local model is not started, since this worker is shutting down.")


class ModelLease:
    """Keeps a model's process running. It runs while any process on the host holds a lease."""

    def __init__(self, source: str) -> None:
        self._files = ModelFiles(source)
        self._child: subprocess.Popen[bytes] | None = None
        self._users_lock = self._files.users_lock.open("a")
        fcntl.flock(self._users_lock, fcntl.LOCK_SH)

    async def wait_until_ready(self, report: Callable[[str], None]) -> Path:
        files, started, reported = self._files, False, ""
        while not self._is_listening():
            if self._users_lock.closed:  # nothing would stop a process that it started
                raise shutting_down()
            if self._child:
                self._child.poll()
            if started and not is_held(files.server_lock):
                raise self._failure()
            started = started or self._start()
            await asyncio.sleep(0.1)
            status = files.status.read_text() if files.status.exists() else ""
            if status and status != reported and not status.startswith("!"):
                report(reported := status)
        return files.socket

    def release(self) -> None:
        """Releasing the last lease stops the model's process at once."""
        files = self._files
        self._users_lock.close()
        if (last := try_lock(files.users_lock)) is None:
            return
        with last, suppress(ProcessLookupError, ValueError):
            if is_held(files.server_lock):
                os.kill(int(files.server_lock.read_text()), signal.SIGKILL)  # it keeps no state
                while is_held(files.server_lock):
                    time.sleep(0.01)
        if self._child:
            self._child.wait()

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            return probe.connect_ex(str(self._files.socket)) == 0

    def _start(self) -> bool:
        files = self._files
        if (lock := try_lock(files.server_lock)) is None:
            return False
        with lock, files.log.open("w") as log:
            files.status.write_text("")
            lock.truncate(0)
            # It inherits the lock, and has its own session so that it outlives a killed worker.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.server", files.source],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
            lock.write(str(self._child.pid))
        return True

    def _failure(self) -> ModelError:
        status = self._files.status.read_text()
        if status.startswith("!"):
            return ModelError(status[1:])
        return ModelUnavailable(
            "The local model's process ended while it loaded, most likely for lack of memory "
            f"(the built-in model takes about 4 GB) or of AVX2. Its log is {self._files.log}."
        )
