"""Several waits at once."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

K = TypeVar("K")
T = TypeVar("T")


async def gather_until(
    work: dict[K, Coroutine[Any, Any, T]], is_enough: Callable[[T], bool] = lambda _: False
) -> dict[K, T]:
    """Results in the order of `work`, up to one that is enough. An error also ends the rest."""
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
        await _cancel(list(tasks.values()))
        raise
    await _cancel(list(tasks.values()))
    return {key: results[key] for key in work if key in results}


async def _cancel(tasks: list[asyncio.Task[T]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
