"""Waiting with a durable deadline, and for several things at once."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from datetime import datetime, timedelta
from typing import Any, TypeVar

from highway_engine.core.context import Context

K = TypeVar("K")
T = TypeVar("T")


def from_now(ctx: Context, seconds: float | None) -> datetime | None:
    return None if seconds is None else ctx.now() + timedelta(seconds=seconds)


async def within(
    ctx: Context, deadline: datetime | None, work: Awaitable[T], overdue: Exception, label: str
) -> T:
    """Await `work` in this asyncio task. At the deadline, cancel it and raise `overdue`."""
    if deadline is None:
        return await work
    owner = asyncio.current_task()
    assert owner

    async def cancel_at_deadline() -> None:
        await ctx.sleep(deadline - ctx.now(), label=label)
        owner.cancel()

    timer = asyncio.create_task(cancel_at_deadline())
    try:
        return await work
    except asyncio.CancelledError:
        if timer.done() and not timer.cancelled() and owner.uncancel() == 0:
            raise overdue from None
        raise
    finally:
        timer.cancel()


async def gather_until(
    work: dict[K, Coroutine[Any, Any, T]], is_enough: Callable[[T], bool] = lambda _: False
) -> dict[K, T]:
    """The results, in the order of `work`. One that is enough, or an error, cancels the rest."""
    done: asyncio.Queue[K] = asyncio.Queue()
    tasks = {key: asyncio.create_task(coroutine) for key, coroutine in work.items()}
    for key, task in tasks.items():
        task.add_done_callback(lambda _, key=key: done.put_nowait(key))  # type: ignore[misc]
    results: dict[K, T] = {}
    try:
        while len(results) < len(tasks):
            key = await done.get()
            results[key] = tasks[key].result()
            if is_enough(results[key]):
                break
    except (Exception, asyncio.CancelledError):
        await cancel_and_wait(*tasks.values())
        raise
    await cancel_and_wait(*tasks.values())
    return {key: results[key] for key in work if key in results}


async def cancel_and_wait(*tasks: asyncio.Task[T]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
