"""The cost of a tenant's regular expression: matching takes time for each state and character."""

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
    """Its length with repetitions expanded: `a{900}` is short, but has 900 states."""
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
    """One unit is about a kilobyte of memory, and a few microseconds to compile."""
    return states_of(pattern, _UNICODE_CLASS)
