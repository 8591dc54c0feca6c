"""The event loop of a process that runs users' steps."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any, TypeVar

import uvloop

from highway_engine.runtimes.shared import threads

T = TypeVar("T")


class WorkerLoop(uvloop.Loop):
    def run_until_complete(self, future: Awaitable[T]) -> T:  # type: ignore[override]
        """Keep running when a task calls sys.exit(), which must fail only its own step."""
        main = asyncio.ensure_future(future, loop=self)
        while not main.done():
            with suppress(SystemExit, KeyboardInterrupt):
                super().run_until_complete(main)
        return main.result()

    def run_in_executor(  # type: ignore[override]
        self, executor: Executor | None, function: Callable[..., T], *args: Any
    ) -> asyncio.Future[T]:
        """Use the steps' pool, so that threads from `asyncio.to_thread` are tracked too."""
        return asyncio.wrap_future((executor or threads.pool).submit(function, *args), loop=self)
