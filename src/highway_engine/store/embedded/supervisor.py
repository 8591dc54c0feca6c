"""The supervisor: a detached process that runs PostgreSQL for as long as anybody uses it.

Three file locks say who is alive. The kernel drops a lock however its holder ends.

    users.lock    shared by the users; the supervisor stops the server once it can take it
    keeper.lock   held by the supervisor; a user that can take it starts a new supervisor
    server.lock   inherited by every server process, so it is free once all of them are gone

Their names must stay, since a process of an older release may hold them.

This file is run as a script and imports only the standard library, so that it starts quickly.
"""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

PORT = 5432  # only names the socket file
SOCKET = f".s.PGSQL.{PORT}"


def open_lock(home: Path, name: str) -> IO[bytes]:
    return (home / f"{name}.lock").open("ab")


def try_lock(lock: IO[bytes], mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_listening(cluster: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(cluster / SOCKET)) == 0


def read_pid_file(cluster: Path) -> list[str]:
    """The lines of postmaster.pid: the first is the pid and the last is the state."""
    try:
        return (cluster / "postmaster.pid").read_text(errors="replace").splitlines()
    except FileNotFoundError:
        return []


def inside(cluster: Path) -> tuple[str, dict[str, Any]]:
    """How a server program names its cluster, and the `Popen` options that go with that name."""
    options: dict[str, Any] = {"cwd": cluster, "env": {"LC_ALL": "C", "TZ": "UTC"}}
    if os.geteuid() != 0:
        return str(cluster.absolute()), options
    # PostgreSQL refuses to be root, and another user may not pass through the cluster's parents.
    # A process that starts inside the folder reaches it through /proc, whatever they allow.
    owner = cluster.stat()
    options |= {"user": owner.st_uid, "group": owner.st_gid, "extra_groups": []}
    return "/proc/self/cwd", options


class Supervisor:
    def __init__(self, home: Path, command: list[str]) -> None:
        self.home = home
        self.command = command
        self.cluster = Path()  # the working folder: a relative socket path is never too long
        self.server: subprocess.Popen[bytes] | None = None
        self.unused = threading.Event()

    def run(self) -> int:
        """Keep a server up until it is unused. Give up only if it refuses to start."""
        threading.Thread(target=self._stop_when_unused, daemon=True).start()
        while True:
            with open_lock(self.home, "server") as lock:
                # Wait for the end of a crashed server's backends, or a killed supervisor's server.
                fcntl.flock(lock, fcntl.LOCK_EX)
                if self.unused.is_set():
                    return 0
                self.server = self._start(lock)
            if (status := self.server.wait()) > 0:
                return status

    def _start(self, lock: IO[bytes]) -> subprocess.Popen[bytes]:
        # These files name a dead process, whose pid may have been reused.
        for stale in ("postmaster.pid", f"{SOCKET}.lock"):
            (self.cluster / stale).unlink(missing_ok=True)
        name, options = inside(self.cluster)
        return subprocess.Popen([*self.command, "-D", name], pass_fds=[lock.fileno()], **options)

    def _stop_when_unused(self) -> None:
        # Held until this process ends, so that a new user waits and then starts a new server.
        users = open_lock(self.home, "users")
        fcntl.flock(users, fcntl.LOCK_EX)
        self.unused.set()
        while True:
            if self.server:
                self.server.send_signal(signal.SIGINT)
            elif is_listening(self.cluster):
                with suppress(IndexError, ProcessLookupError):
                    os.kill(int(read_pid_file(self.cluster)[0]), signal.SIGINT)
            time.sleep(0.2)


if __name__ == "__main__":
    sys.exit(Supervisor(Path.cwd().parent, sys.argv[1:]).run())
