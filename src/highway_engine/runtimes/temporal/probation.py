"""Steps under which workers keep dying start one at a time, so that only the culprit is blamed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from time import monotonic

from highway_engine.runtimes.native.worker import PROBATION_SECONDS

GATHER_SECONDS = 3
"""Temporal hands out the steps of a lost worker again within about this of each other."""
POLL_SECONDS = 0.1


class Probation:
    def __init__(self) -> None:
        self._waiting: list[datetime] = []
        self._until = 0.0

    @asynccontextmanager
    async def turn(self, last_start: datetime) -> AsyncIterator[None]:
        """The one that started last goes first, as the likeliest to have killed the worker."""
        self._waiting.append(last_start)
        try:
            await asyncio.sleep(GATHER_SECONDS)
            while last_start < max(self._waiting) or monotonic() < self._until:
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._waiting.remove(last_start)
        self._until = until = monotonic() + PROBATION_SECONDS
        try:
            yield
        finally:
            if self._until == until:
                self._until = 0.0
