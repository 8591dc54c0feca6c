"""What a tenant's regular expression costs. It is matched in linear time, for each state."""

import math
import re

_REPETITION = re.compile(r"(\)?)\{(?:[0-9]+,)?([0-9]{1,9}),?\}")
_UNICODE_CLASS = 32


def states_of(pattern: str) -> int:
    """About the most that can be live at one character: `a{900}` is short, but has 900."""
    counts = [(closer, int(count)) for closer, count in _REPETITION.findall(pattern)]
    plain = len(pattern) + sum(count for closer, count in counts if not closer)
    groups = sorted(count for closer, count in counts if closer and count)
    return plain * math.prod(groups[-10:])


def compiled_size(pattern: str) -> int:
    """In units of about a kilobyte, and of a few microseconds."""
    return states_of(pattern) * (_UNICODE_CLASS if "\\p" in pattern.lower() else 1)
