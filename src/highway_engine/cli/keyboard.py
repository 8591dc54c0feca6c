"""Single key presses, with no Enter."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress


def is_attached() -> bool:
    """False in a pipe or in the background, where touching the terminal would stop the process."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


@contextmanager
def unbuffered() -> Iterator[None]:
    if not is_attached():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal was closed
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def read_key(timeout: float) -> bytes:
    """The key, or nothing. A terminal that closes raises EOFError, as SIGHUP may not arrive."""
    if not is_attached():
        time.sleep(timeout)
        return b""
    if not select.select([0], [], [], timeout)[0]:
        return b""
    with suppress(OSError):
        if key := os.read(0, 1):
            return key.lower()
    raise EOFError
