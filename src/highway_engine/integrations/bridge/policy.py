"""Which tools are guarded. A mistyped name would let one run unasked, so names are checked."""

import gc
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from rapidfuzz import fuzz

from highway_engine.core.errors import InvalidInput
from highway_engine.core.suggestions import did_you_mean
from highway_engine.llm import ToolSchema

_ALIKE = 80
"""Out of 100: 'refnud' is 83 like 'refund', and 'refund_status' is 63."""


class ToolPolicy(NamedTuple):
    confirm: Mapping[str, object]
    """By tool: True, or a rule that decides whom to ask."""
    unrepeatable: Collection[str]
    unchecked: frozenset[str]
    """Those of these names that only a running agent can show to be right."""
    client_tools: Collection[ToolSchema] = ()


def reachable_tools(agent: object, kind: type) -> Iterator[str]:
    """The names of the tools of this class that the agent's code can get at, nearest first.

    No framework lists them all: a node may call a global's tool, and a tool may run another agent.
    """
    queue, seen = deque([agent]), {id(agent)}
    while queue:
        value = queue.popleft()
        if kind in type(value).__mro__ and (name := getattr(value, "name", None)):
            yield name
        for each in gc.get_referents(value):
            if id(each) not in seen and gc.is_tracked(each):
                seen.add(id(each))
                queue.append(each)


def check_names(
    settings: Mapping[str, Collection[str]], tools: Iterable[str] | None, others: Collection[str]
) -> frozenset[str]:
    """Refuse a name that is none of `tools`, and return those that cannot be checked yet."""
    for setting, names in {**settings, "other_tools": others}.items():
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise InvalidInput(f"`{setting}` must be a list of tools' names, not {names!r}.")
    wanted = {name: setting for setting, names in settings.items() for name in names}
    if tools is None:
        return frozenset(wanted)
    missing, known = wanted.keys() - others, set[str]()
    for tool in tools if missing else ():
        known.add(tool)
        if missing <= known:
            break
    for name in sorted(missing - known):
        raise InvalidInput(
            f"`{wanted[name]}` names '{name}', but the agent has no such tool."
            f"{did_you_mean(name, known)} If it gets that tool only as it runs, also name it in "
            "`other_tools`."
        )
    return frozenset(wanted.keys() & others)


def check_not_meant(tool: str, unchecked: Collection[str]) -> None:
    """Before an unguarded tool runs. Toolsets and MCP servers often put a prefix on names."""
    for name in unchecked:
        if tool.endswith(f"_{name}") or fuzz.ratio(tool.lower(), name.lower()) >= _ALIKE:
            raise InvalidInput(
                f"'{tool}' did not run, since durable() guards '{name}', which the agent does not "
                f"have. Correct that name, or add {{'{tool}': False}} to `confirm`."
            )
