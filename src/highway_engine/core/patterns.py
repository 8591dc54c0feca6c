"""What a tenant's regular expression costs. It is matched in linear time, for each state."""

import re
from functools import lru_cache

_TOKEN = re.compile(
    r"\{\s*+(?:[0-9]*+\s*+,\s*+)?0*(?P<count>[0-9]{1,10})[\s,]*+\}"
    r"|\\[pP]\{[^}]*\}?|\\.|\[(?:\\.|[^]\\])*\]?|.",
    re.DOTALL,
)
_TOO_MANY = 100_001
_UNICODE_CLASS = 32


@lru_cache(maxsize=1024)
def states_of(pattern: str, unicode_class: int = 1) -> int:
    """Its length with repetitions spelt out: `a{900}` is short, but has 900 states."""
    if len(pattern) >= _TOO_MANY:
        return len(pattern)
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token["count"]:
            groups[-1] -= last
            last = min(last * max(int(token["count"]), 1), _TOO_MANY)
        elif token[0] == "(":
            groups.append(last := 0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
        else:
            last = unicode_class if "\\p" in token[0].lower() else 1
        groups[-1] += last
    return sum(groups)


def compiled_size(pattern: str) -> int:
    """In units of about a kilobyte, and of a few microseconds."""
    return states_of(pattern, _UNICODE_CLASS)
