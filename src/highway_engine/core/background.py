"""Background loops that last as long as a block."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

logger = logging.getLogger(__name__)


@asynccontextmanager
async def running(*loops: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Run each loop in a task. One that fails is logged and restarted."""
    tasks = [asyncio.create_task(_restart_on_error(loop), name=loop.__qualname__) for loop in loops]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _restart_on_error(loop: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            return await loop()
        except Exception:
            logger.exception("%s failed, and will be restarted", loop.__qualname__)
            await asyncio.sleep(1)
