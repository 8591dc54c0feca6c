"""One process's use of the server: start or join it, keep its supervisor alive, and leave."""

import fcntl
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from highway_engine.store.embedded import supervisor
from highway_engine.store.embedded.cluster import DatabaseUnusable, prepare
from highway_engine.store.embedded.supervisor import (
    PORT,
    SOCKET,
    is_listening,
    open_lock,
    read_pid_file,
    try_lock,
)

_MAX_SOCKET_PATH = 100
_POLL_SECONDS = 0.01
_WATCH_SECONDS = 1.0


@contextmanager
def embedded_database(data_dir: Path, launcher: Sequence[str] = ()) -> Iterator[str]:
    """Yield the URL of the folder's server, which runs until its last user has gone.

    If the server has to be started, `launcher` goes before its command, as `env A=b` would.
    """
    home = _home(data_dir)
    with ExitStack() as stack:
        try:
            home.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            home.mkdir(mode=0o700, exist_ok=True)
            sockets = stack.enter_context(_short_name(home / "data"))
            stack.callback(_wait_for_stop, home)
            fcntl.flock(stack.enter_context(open_lock(home, "users")), fcntl.LOCK_SH)
            _wait_until_ready(home, sockets, launcher)
        except OSError as error:
            raise DatabaseUnusable(
                f"Cannot keep a database in {data_dir}: {error}. "
                "Set HWE_DATA_DIR to a folder that you can write to."
            ) from None
        stack.enter_context(_restarting_supervisor(home, launcher))
        yield f"postgresql://postgres@/postgres?host={quote(bytes(sockets))}&port={PORT}"


def postmaster_pid(data_dir: Path) -> int | None:
    """The main process of the folder's server, or None while no server is up."""
    cluster = _home(data_dir) / "data"
    with _short_name(cluster) as sockets:
        lines = read_pid_file(cluster) if is_listening(sockets) else []
    return int(lines[0]) if lines else None


def _home(data_dir: Path) -> Path:
    return data_dir.resolve() / "postgres"


@contextmanager
def _short_name(cluster: Path) -> Iterator[Path]:
    """A name for the socket's folder that fits in a socket address and in a list of hosts."""
    if len(bytes(cluster / SOCKET)) <= _MAX_SOCKET_PATH and "," not in str(cluster):
        yield cluster
        return
    with tempfile.TemporaryDirectory(prefix="hwe-", dir="/tmp") as folder:
        link = Path(folder, "db")
        link.symlink_to(cluster)
        yield link


def _ensure_supervisor(home: Path, launcher: Sequence[str]) -> subprocess.Popen[bytes] | None:
    """Start a supervisor, unless there is one."""
    with open_lock(home, "keeper") as lock:
        if not try_lock(lock):
            return None
        command = prepare(home / "data")
        with (home / "server.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__, *launcher, *command],
                cwd=home / "data",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
    threading.Thread(target=process.wait, name="reap-supervisor", daemon=True).start()
    return process


def _wait_until_ready(home: Path, sockets: Path, launcher: Sequence[str]) -> None:
    started = _ensure_supervisor(home, launcher)
    # The socket first: a killed server leaves a pid file that still says "ready".
    while not (is_listening(sockets) and "ready" in "".join(read_pid_file(sockets)[7:])):
        if started and started.returncode:
            log = home / "server.log"
            ending = "\n".join(log.read_text(errors="replace").splitlines()[-4:])
            raise DatabaseUnusable(f"PostgreSQL did not start. {log} ends with:\n{ending}")
        time.sleep(_POLL_SECONDS)
        started = started or _ensure_supervisor(home, launcher)


@contextmanager
def _restarting_supervisor(home: Path, launcher: Sequence[str]) -> Iterator[None]:
    """Replace the supervisor if it dies, or if it gave up on a server that would not start."""
    leaving = threading.Event()

    def watch() -> None:
        last_round = False
        while not last_round:
            last_round = leaving.wait(_WATCH_SECONDS)
            with suppress(OSError, DatabaseUnusable):  # callers see this as a failed connection
                if (home / "data").exists():
                    _ensure_supervisor(home, launcher)

    watcher = threading.Thread(target=watch, name="watch-supervisor", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        leaving.set()
        watcher.join()


def _wait_for_stop(home: Path) -> None:
    """Return once the supervisor has gone, or at once if the server has other users."""
    with suppress(OSError), open_lock(home, "leaving") as leaving:  # the folder may be gone
        fcntl.flock(leaving, fcntl.LOCK_EX)  # or two that leave would count each other as users
        while True:
            with open_lock(home, "keeper") as supervisor_lock, open_lock(home, "users") as users:
                if try_lock(supervisor_lock):
                    return
                if not try_lock(users) and try_lock(users, fcntl.LOCK_SH):
                    return
            time.sleep(_POLL_SECONDS)
