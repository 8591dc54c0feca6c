"""A run's unread messages, and the matching of them to its open waits."""

from collections import deque
from heapq import heappop, heappush

from highway_engine.core.driver import Wait
from highway_engine.core.events import LogEvent


class Inbox:
    """The oldest message that has a wait goes to the oldest of the waits for it."""

    def __init__(self) -> None:
        self.waits: dict[str, Wait] = {}
        self._waits_for: dict[str, dict[str, Wait]] = {}
        self._queues: dict[str, deque[LogEvent]] = {}
        self._candidates: list[tuple[int, str]] = []  # a heap of queues' heads; some are stale

    def put(self, message: LogEvent) -> None:
        name = message.name or ""
        self._queues.setdefault(name, deque()).append(message)
        self._consider(name)

    def awaits(self, message: LogEvent) -> bool:
        return message.name in self._waits_for

    def unread(self) -> list[int]:
        return sorted(message.seq for queue in self._queues.values() for message in queue)

    def open(self, wait: Wait) -> None:
        self.waits[wait.id] = wait
        for name in (*wait.names, *wait.also):
            self._waits_for.setdefault(name, {})[wait.id] = wait
            self._consider(name)

    def close(self, wait: Wait) -> None:
        del self.waits[wait.id]
        for name in {*wait.names, *wait.also}:
            del self._waits_for[name][wait.id]
            if not self._waits_for[name]:
                del self._waits_for[name]

    def match(self) -> tuple[Wait, LogEvent] | None:
        while self._candidates:
            seq, name = self._candidates[0]
            queue = self._queues.get(name)
            if queue and queue[0].seq == seq and name in self._waits_for:
                return next(iter(self._waits_for[name].values())), queue[0]
            heappop(self._candidates)
        return None

    def take(self, message: LogEvent) -> None:
        name = message.name or ""
        self._queues[name].popleft()
        if not self._queues[name]:
            del self._queues[name]
        self._consider(name)

    def _consider(self, name: str) -> None:
        if name in self._queues and name in self._waits_for:
            heappush(self._candidates, (self._queues[name][0].seq, name))
