"""A time limit on workflow code that survives a crash."""

import asyncio
from collections.abc import Awaitable
from datetime import datetime, timedelta
from typing import TypeVar

from highway_engine.core.context import Context

T = TypeVar("T")


def from_now(ctx: Context, seconds: float | None) -> datetime | None:
    return None if seconds is None else ctx.now() + timedelta(seconds=seconds)


def time_left(ctx: Context, deadline: datetime | None) -> timedelta | None:
    return None if deadline is None else deadline - ctx.now()


async def within(
    ctx: Context,
    deadline: datetime | None,
    work: Awaitable[T],
    overdue: Exception,
    label: str = "deadline",
) -> T:
    """Await `work` in this task. At the deadline, cancel it and raise `overdue`."""
    if deadline is None:
        return await work
    owner = asyncio.current_task()
    assert owner

    async def ring() -> None:
        await ctx.sleep(deadline - ctx.now(), label=label)
        owner.cancel()

    alarm = asyncio.create_task(ring())
    try:
        return await work
    except asyncio.CancelledError:
        if alarm.done() and not alarm.cancelled() and owner.uncancel() == 0:
            raise overdue from None
        raise
    finally:
        alarm.cancel()
