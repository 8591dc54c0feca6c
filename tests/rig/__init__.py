"""Real processes, a real database, and mock peers on loopback."""

import os
import shutil
import socket
import time

import pytest

PATIENCE = 50


def eventually(probe, timeout=PATIENCE):
    """The first truthy value that `probe` returns."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def require_program(name):
    """The path of an outside program. Without it the test is skipped, but in CI it fails."""
    if path := shutil.which(name):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return None
