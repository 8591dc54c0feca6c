"""The names by which a client, a definition or another process finds the operator's functions.

A name never changes hands by accident. What a run defines belongs to that run and gets no name.
A name that imports give to two functions means neither. Only a reload takes a name over, or code
that runs after the imports, such as a test.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from highway_engine.core.errors import InvalidInput
from highway_engine.core.steps import current_step

Function: TypeAlias = Callable[..., Any]

in_workflow = ContextVar("in_workflow", default=False)


class _Import(NamedTuple):
    module: str
    code: CodeType
    """A new object each time that the module is loaded."""


class Registry:
    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[Function, _Import | None]]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._entries))

    def __getitem__(self, name: str) -> list[Function]:
        """All that have this name. With more than one, it is ambiguous."""
        return [function for function, _ in self._entries.get(name, ())]

    def add(self, name: str, function: Function) -> None:
        now = _current_import()
        rivals = [
            (other, then)
            for other, then in self._entries.get(name, ())
            if other != function
            and now
            and then
            and (then.module != now.module or then.code is now.code)
        ]
        self._entries[name] = [*rivals, (function, now)]

    def check_module(self, kind: str, name: str, function: Function) -> None:
        for other in self[name]:
            if other.__module__ != function.__module__:
                raise InvalidInput(
                    f"Both {other.__module__} and {function.__module__} define a {kind} '{name}'. "
                    "Rename one."
                )


def is_importing() -> bool:
    return _current_import() is not None


def is_inside_run() -> bool:
    """Whether a workflow or a step is the caller, and not a module that one of them imports."""
    is_inside = in_workflow.get()
    with suppress(InvalidInput):
        is_inside = is_inside or bool(current_step())
    return is_inside and not is_importing()


def _current_import() -> _Import | None:
    frame = inspect.currentframe()
    while frame and not frame.f_code.co_flags & inspect.CO_COROUTINE:  # no import awaits
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__"):
            module = frame.f_globals["__name__"]
            return None if module == "__main__" else _Import(module, frame.f_code)
        frame = frame.f_back
    return None
