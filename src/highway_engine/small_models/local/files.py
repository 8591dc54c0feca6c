"""The socket and lock files that a model's process shares with the workers that use it.

The kernel drops a `flock` when its holder dies, so none of this needs cleaning up after a kill.
"""

import fcntl
import hashlib
import os
import sys
import tempfile
from pathlib import Path
from typing import TextIO

from highway_engine.llm import ModelError


class ModelFiles:
    def __init__(self, source: str) -> None:
        self.source = source
        # Short, because a socket's path has about a hundred bytes.
        folder = Path(tempfile.gettempdir()) / f"hwe-models-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise ModelError(f"{folder} is not private to this user. Remove it, or set TMPDIR.")
        # Another installation may be another version, so it gets a process of its own.
        stem = folder / hashlib.sha256(f"{sys.prefix} {source}".encode()).hexdigest()[:12]
        self.socket = stem.with_suffix(".sock")
        """Accepts connections once the model is loaded."""
        self.server_lock = stem.with_suffix(".server")
        """Locked by the model's process. It contains the process id."""
        self.users_lock = stem.with_suffix(".users")
        """Every process that needs the model holds a shared lock on it."""
        self.status = stem.with_suffix(".status")
        """One line that says what the process is doing or, if it starts with `!`, why it failed."""
        self.log = stem.with_suffix(".log")

    def report(self, line: str) -> None:
        self.status.write_text(line)


def try_lock(path: Path) -> TextIO | None:
    """The file, locked exclusively until it is closed, or None if somebody holds it."""
    file = path.open("a+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_held(path: Path) -> bool:
    if file := try_lock(path):
        file.close()
    return file is None
