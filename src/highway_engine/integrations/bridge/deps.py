"""Keeps what an agent's tools and callbacks write to its deps, as one object would in a process."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

from highway_engine.core.errors import EngineError
from highway_engine.core.values import JsonObject, decode, encode


class DepsChanges:
    """Only fields of plain JSON are kept, and only once they change, so a given key is not."""

    def __init__(self, deps: Any) -> None:
        self._fields: JsonObject = deps if isinstance(deps, dict) else getattr(deps, "__dict__", {})
        self._given = self._plain()

    def read(self) -> JsonObject:
        plain = self._plain()
        return {name: value for name, value in plain.items() if self._given.get(name, ...) != value}

    def apply(self, changes: JsonObject) -> None:
        self._fields.update(deepcopy(changes))

    def _plain(self) -> JsonObject:
        plain = {}
        for name, value in self._fields.items():
            if value is None or type(value) in (str, int, float, bool, list, dict):
                with suppress(EngineError):
                    if (stored := decode(encode(value))) == value:
                        plain[name] = stored
        return plain
