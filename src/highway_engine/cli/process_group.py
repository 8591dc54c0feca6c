"""Copies of this command that share its listening socket, each replaced when it dies.

A process gets the command line of its supervisor and `--supervised`, which names the files that it
inherits. The supervisor keeps the socket open, so no connection is refused while one is replaced.
"""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from highway_engine.api.ports import listen
from highway_engine.cli import child_process
from highway_engine.core.errors import EngineError

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.05
STABLE_SECONDS = 30
"""A process that dies sooner than this is replaced after a pause, which doubles each time."""
FIRST_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 30
CRASH_LOOP = 3
"""This many early deaths in a row are a crash loop."""


class StartFailed(EngineError):
    """If the process could say why, it has printed that itself."""

    code = "start_failed"


@dataclass(frozen=True)
class Inheritance:
    """What a supervised process gets from its supervisor."""

    number: int
    ready_pipe: int
    listener: socket.socket | None
    monitor: socket.socket | None

    @classmethod
    def parse(cls, option: str) -> Self:
        number, *fds = map(int, option.split(","))
        for fd in filter(None, fds):
            os.set_inheritable(fd, False)
        listener, monitor = (socket.socket(fileno=fd) if fd else None for fd in fds[1:])
        return cls(number, fds[0], listener, monitor)

    def report_ready(self) -> None:
        with suppress(BrokenPipeError):  # the supervisor was killed
            os.write(self.ready_pipe, b"\n")


class _Process:
    def __init__(
        self, number: int, env: Mapping[str, str], listener: socket.socket | None, monitored: bool
    ) -> None:
        self.number = number
        self.started_at = time.monotonic()
        self.is_ready = False
        read_end, write_end = os.pipe()
        os.set_blocking(read_end, False)
        self._ready_pipe = os.fdopen(read_end, "rb", buffering=0)
        with ExitStack() as stack:
            stack.callback(os.close, write_end)
            monitor = stack.enter_context(listen(0)) if monitored else None
            self.monitor_port: int | None = monitor.getsockname()[1] if monitor else None
            fds = [write_end, *(each.fileno() if each else 0 for each in (listener, monitor))]
            command, *options = sys.argv[1:]
            supervised = f"--supervised={','.join(map(str, [number, *fds]))}"
            self._popen: subprocess.Popen[bytes] = child_process.start(
                ["highway_engine", command, supervised, *options],
                env,
                stdout=None,
                pass_fds=list(filter(None, fds)),
            )

    def __str__(self) -> str:
        return f"Process {self.number} (pid {self._popen.pid})"

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    @property
    def ending(self) -> str:
        return child_process.describe_exit(self._popen.returncode)

    async def wait_until_ready(self) -> bool:
        """False if it ends first."""
        with closing(self._ready_pipe):
            while self.is_alive and not self.is_ready:
                await asyncio.sleep(POLL_SECONDS)
                self.is_ready = bool(self._ready_pipe.read(1))
        return self.is_ready

    async def wait(self) -> None:
        while self.is_alive:
            await asyncio.sleep(POLL_SECONDS)

    async def stop(self, seconds: float) -> None:
        with self._popen, closing(self._ready_pipe):
            self._popen.terminate()
            try:
                await asyncio.wait_for(self.wait(), seconds)
            except TimeoutError:
                logger.warning("%s has not stopped within %g s, and is killed.", self, seconds)
            finally:
                self._popen.kill()


class ProcessGroup:
    def __init__(
        self,
        size: int,
        env: Mapping[str, str],
        listener: socket.socket | None,
        *,
        monitored: bool,
        stop_seconds: float,
    ) -> None:
        self._numbers = range(1, size + 1)
        self._spawn = partial(_Process, env=env, listener=listener, monitored=monitored)
        self._stop_seconds = stop_seconds
        self._processes: dict[int, _Process] = {}
        self._failed_starts = dict.fromkeys(self._numbers, 0)
        self.restarts = 0

    @property
    def monitor_ports(self) -> dict[int, int]:
        """Of the processes that have started and are still alive, by their numbers."""
        return {
            number: process.monitor_port
            for number, process in self._processes.items()
            if process.monitor_port and process.is_ready and process.is_alive
        }

    async def start(self) -> None:
        """The first starts alone, so that a mistake in the code or the settings is shown once."""
        for numbers in self._numbers[:1], self._numbers[1:]:
            for process in [self._start(number) for number in numbers]:
                if not await process.wait_until_ready():
                    raise StartFailed(f"{process} {process.ending} as it started.")

    async def keep_running(self) -> None:
        """Replace those that die. Raises StartFailed once none of them can start any more."""
        tasks = [asyncio.create_task(self._keep_running(number)) for number in self._numbers]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def stop(self) -> None:
        """All drain at the same time."""
        await asyncio.gather(*(each.stop(self._stop_seconds) for each in self._processes.values()))

    def _start(self, number: int) -> _Process:
        process = self._processes[number] = self._spawn(number)
        return process

    async def _keep_running(self, number: int) -> None:
        process, early_deaths = self._processes[number], 0
        while True:
            await process.wait()
            await process.stop(self._stop_seconds)
            is_early = (
                not process.is_ready or time.monotonic() - process.started_at < STABLE_SECONDS
            )
            early_deaths = early_deaths + 1 if is_early else 0
            self._failed_starts[number] = 0 if process.is_ready else self._failed_starts[number] + 1
            if min(self._failed_starts.values()) >= CRASH_LOOP:
                raise StartFailed(
                    f"No process is left, and each has failed to start {CRASH_LOOP} times in a "
                    "row. The log above has the cause."
                )
            pause = min(FIRST_PAUSE_SECONDS * (2 ** min(early_deaths, 10) - 1), MAX_PAUSE_SECONDS)
            if early_deaths < CRASH_LOOP:
                logger.warning("%s %s. Starting another.", process, process.ending)
            else:
                message = "%s %s. This is a crash loop, of %d in a row. Starting another in %.0f s."
                logger.error(message, process, process.ending, early_deaths, pause)
            await asyncio.sleep(pause)
            process = self._start(number)
            self.restarts += 1
            if await process.wait_until_ready():
                self._failed_starts[number] = 0
                logger.info("%s is ready.", process)
