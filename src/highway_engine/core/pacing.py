"""Spaces out the deltas of all the replies that stream on one event loop.

A delta costs far more than a token: a read from the model, a row in a commit and a write to each
client. So the more replies there are, the longer each rests between its deltas, which then hold
more tokens. While it rests, its model's tokens gather in the kernel, to be taken in one read.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from typing import Protocol
from weakref import WeakValueDictionary

MIN_REST_SECONDS = 0.025

# Rests end in groups, one at each tick, whose deltas share a commit. A busy loop ticks late, which
# lengthens the rests, while the limit on a group keeps its iterations short for all other work.
_TICK_SECONDS = 0.01
_MAX_GROUP = 80

# The delay grows with the rest, and the CPU time with replies / rest. Their sum is least if a group
# grows with the square root of the replies. So 200 rest for 60 ms, and 1,000 for 130 ms.
_GROUP_FACTOR = 2.4

# While this many writes are uncommitted the log is behind, and more would only queue there, in the
# way of other writes. A few rests still end, so that models are read even during an outage.
_MAX_WRITES = 200
_MIN_GROUP = 8

# Among so few the reads cost little, and the end of a reply is best seen at once.
_FEW_REPLIES = 32


class Source(Protocol):
    """The connection that a reply's tokens come from."""

    def hold(self, is_held: bool) -> None:
        """Stop reading, or go on."""


class Pace:
    """Calls `send` when a reply has something to send, but not while the reply rests."""

    def __init__(self, send: Callable[[], None]) -> None:
        self._send = send
        self._context = copy_context()
        self._pacer = _Pacer.of(asyncio.get_running_loop())
        self._source: Source | None = None
        self._first_rest: asyncio.TimerHandle | None = None
        self._is_resting = False
        self._is_holding = False
        self.has_unsent = False
        """The sender clears it when it takes what there is."""

    def request(self) -> None:
        """There is something to send."""
        self.has_unsent = True
        if self._is_resting:
            return
        self._is_resting = True
        if self._first_rest is None:  # a reply that ends within this needs no commit of its own
            self._first_rest = self._pacer.loop.call_later(MIN_REST_SECONDS, self.end_rest)
            return
        if self._pacer.add(self) > _FEW_REPLIES and self._source:
            self._is_holding = True
            self._source.hold(True)
        self._send_soon()

    def end_rest(self) -> None:
        was_holding, self._is_resting = self._is_holding, False
        self._release()
        if self.has_unsent and was_holding:
            self._send_soon()  # with no new rest, which would hold the source before it was read
        elif self.has_unsent:
            self.request()

    def count(self, write: asyncio.Future[None]) -> None:
        """Count a delta's write until it is done."""
        self._pacer.writes.add(write)
        write.add_done_callback(self._pacer.writes.discard)

    def read_from(self, source: Source | None) -> None:
        self._release()
        self._source = source

    def close(self) -> None:
        self.read_from(None)
        self.has_unsent = False

    def _send_soon(self) -> None:
        """Not at once, since more tokens may have come in the same read."""
        self._pacer.loop.call_soon(self._send, context=self._context)

    def _release(self) -> None:
        if self._is_holding and self._source:
            self._source.hold(False)
        self._is_holding = False


current_pace: ContextVar[Pace | None] = ContextVar("current_pace", default=None)
"""The pace of the reply that a model call made from here is streamed to."""


class _Pacer:
    """Ends the rests of one loop's replies, in the order in which they began."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.writes: set[asyncio.Future[None]] = set()
        self._resting: deque[tuple[float, Pace]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @classmethod
    def of(cls, loop: asyncio.AbstractEventLoop) -> "_Pacer":
        return _pacers.get(loop) or _pacers.setdefault(loop, cls(loop))

    def add(self, pace: Pace) -> int:
        """Begin a rest, and return how many replies rest."""
        self._resting.append((self.loop.time(), pace))
        if self._timer is None:
            self._schedule()
        return len(self._resting)

    def _tick(self) -> None:
        resting = self._resting
        room = max(_MAX_WRITES - len(self.writes), _MIN_GROUP)
        group = min(int(_GROUP_FACTOR * math.sqrt(len(resting))), _MAX_GROUP, room, len(resting))
        began_by = self.loop.time() - MIN_REST_SECONDS + _TICK_SECONDS / 2
        try:
            for _ in range(group):
                if resting[0][0] <= began_by:
                    resting.popleft()[1].end_rest()
        finally:
            self._schedule()

    def _schedule(self) -> None:
        self._timer = None
        if self._resting:
            self._timer = self.loop.call_later(_TICK_SECONDS, self._tick, context=Context())


_pacers: WeakValueDictionary[asyncio.AbstractEventLoop, _Pacer] = WeakValueDictionary()
