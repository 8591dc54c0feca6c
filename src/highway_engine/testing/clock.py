"""A clock that can skip ahead."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta

from highway_engine.core.clock import Clock


class SkippingClock(Clock):
    def __init__(self) -> None:
        super().__init__()
        self._ahead = timedelta()
        self._timers: dict[Callable[[], None], asyncio.TimerHandle] = {}

    def now(self) -> datetime:
        return super().now() + self._ahead

    def call_at(self, at: datetime, callback: Callable[[], None]) -> asyncio.TimerHandle:
        self._timers[callback] = super().call_at(at, callback)
        return self._timers[callback]

    def skip_to(self, at: datetime) -> None:
        """Every timer fires. A run whose time has not come sets its timer again."""
        self._ahead += max(at - self.now(), timedelta())
        timers, self._timers = self._timers, {}
        for callback, handle in timers.items():
            if not handle.cancelled():
                handle.cancel()
                callback()
