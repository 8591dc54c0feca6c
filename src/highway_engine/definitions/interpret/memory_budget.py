"""Limits the total size of a run's values, since a thousand branches can each copy a large one."""

from collections.abc import Hashable
from typing import Self

from highway_engine.core.errors import LimitExceeded
from highway_engine.definitions.limits import MAX_HELD_BYTES


class MemoryBudget:
    """The sizes of the values of one block or task. They count towards every outer budget too.

    Leaving its `with` releases them.
    """

    def __init__(self, outer: "MemoryBudget | None" = None) -> None:
        self._outer = outer
        self._sizes: dict[Hashable, int] = {}
        self._total = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._change(-self._total)
        self._sizes.clear()

    def set(self, name: Hashable, size: int) -> None:
        self.add(name, size - self._sizes.get(name, 0))

    def add(self, name: Hashable, more: int) -> None:
        self._change(more)
        self._sizes[name] = self._sizes.get(name, 0) + more

    def _change(self, more: int) -> None:
        if self._outer:
            self._outer._change(more)
        elif self._total + more > MAX_HELD_BYTES:
            raise LimitExceeded(
                f"The run's tasks and branches would hold over {MAX_HELD_BYTES:,} bytes at one "
                "time, the limit. Pass references to large values, or do less in parallel."
            )
        self._total += more
