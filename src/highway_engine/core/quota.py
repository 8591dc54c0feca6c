"""One process's part of a limit that holds for the whole installation.

The limit is divided into shares, and a process admits work within its own share without asking
anybody. `store/coordination/shares.py` moves the shares to the processes that need them.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

ANSWER_SECONDS = 2.0
"""How long to wait for the processes that hold the rest of a limit, before refusing."""


class Quota:
    """Counts what is in use. Until it is shared, its share is the whole limit."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.share = limit
        self.used = 0
        self.waiting = 0
        """How many more its user would take now."""
        self.is_contended = False
        """Some process wants more than its share."""
        self.on_room: Callable[[], None] = lambda: None
        self.on_demand: Callable[[], None] = lambda: None

    @property
    def wanted(self) -> int:
        return min(self.used + self.waiting, self.limit)

    def try_take(self) -> bool:
        if self.used >= self.share:
            return False
        self.used += 1
        self.on_demand()
        return True

    def give_back(self) -> None:
        self.used -= 1
        self.on_room()
        self.on_demand()

    def set_waiting(self, count: int) -> None:
        if count != self.waiting:
            self.waiting = count
            self.on_demand()

    def refresh(self) -> None:
        """Bring `used` up to date, if time alone changes it."""

    def on_exhausted(self) -> None:
        """The whole limit is in use, here or in other processes."""


class Gate(Quota):
    """Refuses what is over the limit. It waits only while a share is on its way."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self._queue: deque[asyncio.Future[bool]] = deque()
        self.on_room = self._admit

    async def enter(self) -> bool:
        if not self._queue and self.try_take():
            return True
        if self.used >= self.limit:
            return False
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._queue.append(answer)
        self._admit()
        try:
            await asyncio.wait([answer], timeout=ANSWER_SECONDS)
            if not (answer.done() or self.is_contended):  # a slow database is no reason to refuse
                self.share = self.limit  # until it answers
                self._admit()
        except asyncio.CancelledError:
            if answer.done() and answer.result():
                self.give_back()
            raise
        finally:
            if not answer.done():
                self._queue.remove(answer)
                self.set_waiting(len(self._queue))
        return answer.done() and answer.result()

    def on_exhausted(self) -> None:
        while self._queue:
            self._queue.popleft().set_result(False)
        self.set_waiting(0)

    def _admit(self) -> None:
        while self._queue and self.try_take():
            self._queue.popleft().set_result(True)
        if self._queue and self.used >= self.limit:
            self.on_exhausted()
        self.set_waiting(len(self._queue))


class RateGate(Gate):
    """Admits `limit` in each second of the clock."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.second = 0
        self._is_exhausted = False

    @property
    def remaining(self) -> int:
        """At most this many, since other processes may have admitted some."""
        return 0 if self._is_exhausted else self.limit - self.used

    async def enter(self) -> bool:
        self.refresh()
        return not self._is_exhausted and await super().enter()

    def give_back(self) -> None:
        """A request counts even if its sender has left."""

    def refresh(self) -> None:
        if (second := int(time.time())) != self.second:
            self.second, self.used, self._is_exhausted = second, 0, False
            self._admit()

    def on_exhausted(self) -> None:
        self._is_exhausted = True
        super().on_exhausted()


def fair_shares(limit: int, wants: list[int]) -> list[int]:
    """Divide a limit so that nobody gets more at the cost of one who has less.

    What cannot be divided evenly goes to the first in the list.
    """
    level, left, sharing = limit, limit, len(wants)
    for want in sorted(wants):
        if want * sharing > left:
            level = left // sharing
            break
        left, sharing = left - want, sharing - 1
    shares = [min(want, level) for want in wants]
    unserved = [index for index, want in enumerate(wants) if want > level]
    for index in unserved[: limit - sum(shares)]:
        shares[index] += 1
    return shares
