"""The ports that Highway listens on. Quick to import, unlike the server."""

import errno
import socket

from highway_engine.core.errors import Conflict

HOST = "127.0.0.1"
API_PORT = 7822
APP_PORT = 7823
BACKLOG = 4096


def listen(port: int, option: str = "--port", host: str = HOST) -> socket.socket:
    """Listen on the port, or on a free one if it is 0. `option` is the flag that sets it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        message = f"Cannot listen on {host}:{port}: {cause}."
        if error.errno == errno.EADDRINUSE:
            message += (
                " Stop the program that has it (another `hwe demo` or `hwe serve`?), or choose "
                f"another port with {option}."
            )
        raise Conflict(message) from None
