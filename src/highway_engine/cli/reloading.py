"""`hwe serve --reload`: each change to the code is a rolling deploy on one listening socket."""

import os
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

import watchfiles

from highway_engine.cli import child_process
from highway_engine.cli.imports import path_of
from highway_engine.settings import Settings
from highway_engine.store.location import database_of
from highway_engine.telemetry import logs

POLL_MILLISECONDS = 100


def serve_reloading(
    options: Sequence[str], modules: Sequence[str], sockets: Sequence[socket.socket]
) -> None:
    settings = Settings.from_environment()
    logs.configure(settings.log_format, settings.log_level)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    changes = watchfiles.watch(
        *_folders(modules),
        watch_filter=watchfiles.PythonFilter(),
        stop_event=stop,
        rust_timeout=POLL_MILLISECONDS,
        yield_on_timeout=True,  # so that the first server starts once the watch has begun
        ignore_permission_denied=True,
    )
    servers: list[subprocess.Popen[bytes]] = []
    with database_of(settings):  # an embedded one would stop between two servers
        for count, changed in enumerate(changes):
            if changed:
                logs.announce(f"Reloading, as {min(path for _, path in changed)} has changed.")
            if changed or not count:
                servers = _replace(servers, options, sockets)
        for server in servers:
            with server:
                server.terminate()
                server.wait()


def _folders(modules: Sequence[str]) -> set[Path]:
    paths = [path for name in modules if (path := path_of(name))]
    return {Path.cwd(), *(path if path.is_dir() else path.parent for path in paths)}


def _replace(
    servers: list[subprocess.Popen[bytes]], options: Sequence[str], sockets: Sequence[socket.socket]
) -> list[subprocess.Popen[bytes]]:
    """Start a server. Once it is ready, the others finish their steps and hand over their runs."""
    read_end, write_end = os.pipe()
    inherited = [write_end, *(each.fileno() for each in sockets)]
    arguments = ["highway_engine", "serve", *options, *(f"--inherit={fd}" for fd in inherited)]
    # A cached module would hide an edit of the same length within the same second.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    new = child_process.start(arguments, env, stdout=None, pass_fds=inherited)
    os.close(write_end)
    with os.fdopen(read_end, "rb") as ready:
        is_ready = bool(ready.read(1))
    servers = [server for server in servers if server.poll() is None]
    if not is_ready:
        child_process.stop(new)
        state = "The last code that did still serves." if servers else "Waiting for a change."
        logs.announce(f"The code does not start. {state}")
        return servers
    for server in servers:
        server.terminate()
    return [*servers, new]
