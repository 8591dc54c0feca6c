"""A clock that can jump ahead."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from unittest.mock import patch

from highway_engine.core import clock
from highway_engine.core.clock import call_at, now


class SkippingClock:
    def __init__(self) -> None:
        self._ahead = timedelta()
        self._alarms: dict[Callable[[], None], asyncio.TimerHandle] = {}

    def installed(self) -> AbstractContextManager[object]:
        return patch.multiple(clock, now=self.now, call_at=self._call_at)

    def now(self) -> datetime:
        return now() + self._ahead

    def jump_to(self, at: datetime) -> None:
        """Every alarm rings. A run whose time has not come sets it again."""
        self._ahead += max(at - self.now(), timedelta())
        alarms, self._alarms = self._alarms, {}
        for callback, handle in alarms.items():
            if not handle.cancelled():
                handle.cancel()
                callback()

    def _call_at(self, at: datetime, callback: Callable[[], None]) -> asyncio.TimerHandle:
        self._alarms[callback] = call_at(at, callback)
        return self._alarms[callback]
