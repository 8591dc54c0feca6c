"""The ports that `hwe demo` listens on."""

import socket

from highway_engine.core.errors import Conflict

HOST = "127.0.0.1"
API_PORT = 7822
APP_PORT = 7823


def claim(port: int, option: str) -> socket.socket:
    """Hold the port, or a free one if it is 0, until the socket is closed."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise Conflict(
            f"Cannot listen on port {port}: {cause}. Stop the program that has it (another "
            f"`hwe demo` or `hwe serve`?), or choose another port with {option}."
        ) from None
