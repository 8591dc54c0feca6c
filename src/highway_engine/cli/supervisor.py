"""`--processes` and `--reload`: this process holds the ports and the database, and others work."""

import asyncio
import os
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress

from highway_engine.cli.process_group import ProcessGroup
from highway_engine.settings import Settings
from highway_engine.telemetry import logs

CLOSING_SECONDS = 15
"""For a process to close its connections and exit, once it has drained."""


class Supervisor:
    def __init__(
        self,
        settings: Settings,
        size: int,
        listener: socket.socket | None,
        monitor: socket.socket | None,
        greeting: str,
    ) -> None:
        self._size = size
        self._listener = listener
        self._monitor = monitor
        self._greeting = greeting
        self._stop_seconds = settings.drain_seconds + CLOSING_SECONDS
        self.env = dict(os.environ)
        self._current: ProcessGroup | None = None
        self._draining: set[asyncio.Task[None]] = set()

    async def run(
        self, serve: Callable[[], Coroutine[None, None, None]], stop: asyncio.Event
    ) -> None:
        """Run `serve`, which is or calls `self.serve`, until `stop`. Then wait for all to drain."""
        async with AsyncExitStack() as stack:
            if self._monitor:
                from highway_engine.api.group_monitor import monitoring_group

                await stack.enter_async_context(
                    monitoring_group(lambda: self._current, self._monitor, stop.is_set)
                )
            work = asyncio.create_task(serve())
            work.add_done_callback(lambda _: stop.set())
            await stop.wait()
            work.cancel()
            await asyncio.wait([work])
            if self._listener:  # so that connections are refused once the processes have closed it
                self._listener.close()
            await asyncio.gather(*self._draining)
            with suppress(asyncio.CancelledError):
                work.result()

    async def serve(self, on_ready: Callable[[], object] = lambda: None) -> None:
        """Run one group of processes. When this is cancelled, they drain in the background."""
        group = ProcessGroup(
            self._size,
            self.env,
            self._listener,
            monitored=self._monitor is not None,
            stop_seconds=self._stop_seconds,
        )
        try:
            await group.start()
            self._current = group
            logs.announce(self._greeting)
            on_ready()
            await group.keep_running()
        finally:
            self._draining.add(draining := asyncio.create_task(group.stop()))
            draining.add_done_callback(self._draining.discard)
