"""The time that logs, timers and schedules go by. `highway_engine.testing` replaces it to skip.

Wall clocks step, so this one counts elapsed time instead. It is set from the database when a
process starts, and is then drawn to the database's clock without jumping.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

logger = logging.getLogger(__name__)

DRIFT_SECONDS = 1
"""A larger difference from the database is a step, which may be a mistake."""
SETTLE_SECONDS = 60
"""A step is believed once it has lasted this long."""
SLEW = 0.05
"""A difference is made up at this many seconds per second."""
JUMP_SECONDS = 60
"""A larger one would take too long, and is made up at once."""

# Unlike `time.monotonic`, these go on while the machine is suspended.
_ELAPSED = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


_elapsed = partial(time.clock_gettime, _ELAPSED)


class SteadyClock:
    def __init__(self, elapsed: Callable[[], float] = _elapsed) -> None:
        self._elapsed = elapsed
        self._is_set = False
        self._agreed_at = elapsed()
        self._host_offset = time.time() - elapsed()
        # One value, as other threads read it: from when, the time then, and what to make up.
        self._course = 0.0, self._host_offset, 0.0
        self.behind = 0.0
        """How many seconds the database's clock was ahead of this one, when last compared."""

    def seconds(self) -> float:
        since, start, correction = self._course
        passed = self._elapsed() - since
        if correction:
            passed += math.copysign(min(abs(correction), passed * SLEW), correction)
        return start + passed

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.seconds(), UTC)

    def follow(self, database: float, asked_at: float, others_behind: float = 0) -> None:
        """Take note of the database's time, read at some moment since `seconds()` was `asked_at`.

        `others_behind` is the `behind` of processes that are running already.
        """
        at, own = self._elapsed(), self.seconds()
        behind = database - min(max(database, asked_at), own)
        if not self._is_set:
            # If the others doubt the database, this host's clock decides whom to join.
            self._jump(behind, min(behind, behind - others_behind, key=abs))
        elif own - asked_at > DRIFT_SECONDS:
            pass  # too slow an answer to tell by
        elif abs(behind) <= DRIFT_SECONDS:
            self._course, self._agreed_at, self.behind = (at, own, behind), at, behind
        elif abs(database - at - self._host_offset) <= DRIFT_SECONDS:
            self._jump(behind, behind)  # it is back in line with this host: we were set wrong
        elif abs(behind - self.behind) > DRIFT_SECONDS:
            logger.warning("The database's clock has stepped, and is %+.0f s off.", behind)
            self._course, self._agreed_at, self.behind = (at, own, 0), at, behind
        elif at - self._agreed_at >= SETTLE_SECONDS:
            self._course, self.behind = (at, own, behind), behind
            if abs(behind) > JUMP_SECONDS:
                self._jump(behind, behind)

    def _jump(self, behind: float, by: float) -> None:
        at = self._agreed_at = self._elapsed()
        self._course, self.behind = (at, self.seconds() + by, 0), behind - by
        self._is_set = True


steady = SteadyClock()
"""For what must not skip ahead in a test, such as a token's expiry."""

now = steady.now


def call_at(at: datetime, callback: Callable[[], None]) -> asyncio.TimerHandle:
    """Call back at that time or within the hour, whichever is first."""
    # A millisecond late, since the loop rounds down and must not wake before the time.
    seconds = (at - now()).total_seconds() + 0.001
    return asyncio.get_running_loop().call_later(min(seconds, 3600), callback)
