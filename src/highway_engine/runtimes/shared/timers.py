"""A run's timers: the deadlines of its waits, and the times of its steps' retries."""

from datetime import datetime
from heapq import heappop, heappush


class Timers:
    def __init__(self) -> None:
        self._set: dict[str, datetime] = {}
        self._heap: list[tuple[datetime, str]] = []

    def set(self, operation_id: str, at: datetime) -> None:
        self._set[operation_id] = at
        heappush(self._heap, (at, operation_id))

    def clear(self, operation_id: str) -> None:
        self._set.pop(operation_id, None)

    def earliest(self) -> tuple[datetime, str] | None:
        while self._heap and self._set.get(self._heap[0][1]) != self._heap[0][0]:
            heappop(self._heap)
        return self._heap[0] if self._heap else None
