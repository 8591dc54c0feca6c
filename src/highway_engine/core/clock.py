"""The time that logs and timers go by. `highway_engine.testing` replaces it to skip ahead."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def call_at(at: datetime, callback: Callable[[], None]) -> asyncio.TimerHandle:
    """Call back at that time or within the hour, whichever is first."""
    # A millisecond late, since the loop rounds down and must not wake before the time.
    seconds = (at - now()).total_seconds() + 0.001
    return asyncio.get_running_loop().call_later(min(seconds, 3600), callback)
