"""Parsing of the `Retry-After` header."""

from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from time import time


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The delay that a server asks for, in seconds, whichever form the header takes."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        if until := parsedate_tz(headers["retry-after"]):
            return max(0.0, mktime_tz(until) - time())
    return None
