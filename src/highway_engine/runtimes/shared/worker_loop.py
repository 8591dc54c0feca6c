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
        """A task that calls sys.exit() stops the loop. Its step gets the error all the same."""
        main = asyncio.ensure_future(future, loop=self)
        while not main.done():
            with suppress(SystemExit, KeyboardInterrupt):
                super().run_until_complete(main)
        return main.result()

    def run_in_executor(  # type: ignore[override]
        self, executor: Executor | None, function: Callable[..., T], *args: Any
    ) -> asyncio.Future[T]:
        """So that a step's `asyncio.to_thread` counts too. The pool outlives the loop."""
        return asyncio.wrap_future((executor or threads.pool).submit(function, *args), loop=self)
