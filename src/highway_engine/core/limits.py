"""Documented limits. Each is far above normal use, and the error for passing one names it."""

import re

from highway_engine.core.errors import InvalidInput

MAX_BODY_BYTES = 8 * 2**20
MAX_CHAT_REQUEST_BYTES = 64 * 2**20  # such a request repeats every file of its thread
MAX_VALUE_BYTES = 16 * 2**20
MAX_LISTED_BYTES = 2 * MAX_VALUE_BYTES
MAX_VARIABLES_BYTES = 64 * 2**20
MAX_CONTEXT_BYTES = 16 * 2**10
MAX_NESTING = 100
MAX_NAME_LENGTH = 255
MAX_WAIT_SECONDS = 3600
MAX_QUEUED_MESSAGES = 10_000
QUEUED_MESSAGE_BYTES = 16 * 2**10  # a larger message counts once more for each of these
MAX_CHILD_DEPTH = 50

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def check_name(what: str, name: str) -> str:
    """Names go into indexes and SSE fields, which hold neither line breaks nor NUL."""
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InvalidInput(
            f"{what} must be 1 to {MAX_NAME_LENGTH} printable characters, not {name!r:.80}."
        )
    return name


def is_header_name(name: str) -> bool:
    return _HEADER_NAME.fullmatch(name) is not None
