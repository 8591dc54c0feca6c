"""The names by which a client, a definition or another process finds workflows and tools.

A name never passes to another function by accident. If imports give one name to two functions, it
is ambiguous and means neither. A function replaces another only when its module is reloaded, or
when it is defined after the imports, as in a test.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from importlib import import_module
from operator import attrgetter
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from highway_engine.core.annotations import underlying
from highway_engine.core.errors import InvalidInput
from highway_engine.core.flow import Flow

Function: TypeAlias = Callable[..., Any]
WorkflowFunction: TypeAlias = Callable[..., Awaitable[Any]]


class _Import(NamedTuple):
    module: str
    code: CodeType
    """A new object each time that the module is loaded."""


class Command(NamedTuple):
    """How to start an MCP server that speaks over stdio."""

    words: list[str]
    env: dict[str, str]
    cwd: str | None


class NameTable:
    def __init__(self) -> None:
        self._entries: dict[str, list[tuple[Function, _Import | None]]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._entries))

    def __getitem__(self, name: str) -> list[Function]:
        """The functions that have this name. With more than one, it is ambiguous."""
        return [function for function, _ in self._entries.get(name, ())]

    def add(self, name: str, function: Function) -> None:
        now = _current_import()
        conflicting = [
            (other, then)
            for other, then in self._entries.get(name, ())
            if other != function
            and now
            and then
            and (then.module != now.module or then.code is now.code)
        ]
        self._entries[name] = [*conflicting, (function, now)]

    def check_module(self, kind: str, name: str, function: Function) -> None:
        for other in self[name]:
            first, second = (underlying(each).__module__ for each in (other, function))
            if first != second:
                raise InvalidInput(
                    f"Both {first} and {second} define a {kind} '{name}'. Rename one."
                )


class Registry:
    """The workflows, agents and tools that one engine serves.

    `@workflow`, `@tool` and `Agent` fill `default_registry`, unless they are given `registry=`.
    """

    def __init__(self) -> None:
        self.workflows: dict[str, WorkflowFunction] = {}
        """What each name runs. For an ambiguous name, that is a function that refuses."""
        self.workflow_names = NameTable()
        self.flows: dict[str, Flow] = {}
        self.tools = NameTable()
        self.agent_tools = NameTable()
        """The functions that agents hold, under names such as "refund of support"."""
        self.agent_code = NameTable()
        """Their other functions, under names such as "instructions of support"."""
        self.dependencies: Function | None = None
        self.commands: dict[str, Command] = {}
        """Those of agents' MCP servers, by their fingerprints."""

    def name_of(self, function: WorkflowFunction) -> str:
        for name, candidate in self.workflows.items():
            if candidate is function:
                return name
        raise InvalidInput(
            f"{function!r} is not a workflow that a worker can find. Decorate it with @workflow at "
            "the top of a module, under a name of its own, and pass it what it needs as inputs."
        )


default_registry = Registry()


def qualified_name(target: Any) -> str:
    """A function's or a class's `module:path`, as `find_by_name` takes it."""
    return f"{target.__module__}:{target.__qualname__}"


def find_by_name(name: str) -> Any:
    """What `module:path` names. Unlike `pkgutil`, this takes a module such as `my-tools`."""
    module, _, path = name.partition(":")
    return attrgetter(path)(import_module(module))


def is_importing() -> bool:
    return _current_import() is not None


def _current_import() -> _Import | None:
    frame = inspect.currentframe()
    while frame and not frame.f_code.co_flags & inspect.CO_COROUTINE:  # no import awaits
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__spec__"):
            module = frame.f_globals["__name__"]
            return None if module == "__main__" else _Import(module, frame.f_code)
        frame = frame.f_back
    return None
