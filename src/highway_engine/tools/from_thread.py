"""Lets a tool that is a plain function, and so runs in a thread, call the engine's coroutines."""

import asyncio
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar, cast

T = TypeVar("T")


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def call_on(loop: asyncio.AbstractEventLoop | None, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
    """Async code gets something to await. A plain function blocks, and gets the result."""
    if (here := _running_loop()) and loop in (here, None):
        return work
    if loop is None:  # a test calls the tool directly
        return cast(Awaitable[T], asyncio.run(work))
    result = asyncio.run_coroutine_threadsafe(work, loop)
    return asyncio.wrap_future(result) if here else cast(Awaitable[T], result.result())
