"""Real processes, a real database, and mock peers on loopback."""

import os
import secrets
import shutil
import socket
import time
from contextlib import suppress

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
    """Below the ports that the system hands out, so that a test beside this one cannot get it."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def require_program(name):
    """The path of an outside program. Without it the test is skipped, but in CI it fails."""
    if path := shutil.which(name):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return None
