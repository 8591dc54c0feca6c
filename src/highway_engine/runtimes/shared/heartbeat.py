"""Shows that this worker lives, and frees the runs of workers that do not.

It has a thread and a connection of its own, so that a step which blocks the event loop does not
get its worker taken for dead.
"""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event

from highway_engine.core.errors import Unavailable
from highway_engine.store.database import connect
from highway_engine.store.ownership import Presence

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.15
BEAT_SECONDS = 1.0
STALL_SECONDS = 120
"""An event loop that is blocked for this long is hung, and its runs are better off elsewhere."""


class Heartbeat:
    def __init__(
        self,
        url: str,
        runtime: str,
        on_identity: Callable[[int], None],
        on_freed: Callable[[], None],
    ) -> None:
        self._url = url
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self._runtime = runtime
        self._on_identity = on_identity
        self._on_freed = on_freed
        self._worker_id: int | None = None
        self._loop = asyncio.get_running_loop()
        self._loop_seen_at = time.monotonic()
        self._stop = Event()

    def run(self) -> None:
        """Block until `stop`, then give up whatever the worker still owns."""
        asyncio.run(self._stay_connected())

    def stop(self) -> None:
        self._stop.set()

    def note_loop_alive(self) -> None:
        self._loop_seen_at = time.monotonic()

    async def _stay_connected(self) -> None:
        while not self._stop.is_set():
            try:
                connection = await connect(self._url)
                try:
                    await self._serve(Presence(connection))
                finally:
                    connection.terminate()
            except Exception as error:
                level = logging.DEBUG if isinstance(error, Unavailable) else logging.ERROR
                logger.log(level, "The heartbeat is reconnecting: %s", error)
                self._stop.wait(LOOK_SECONDS)

    async def _serve(self, presence: Presence) -> None:
        # What cut our connection may have cut everybody's. They get a moment to return.
        judge_from = time.monotonic() + (BEAT_SECONDS if self._worker_id else 0)
        beat_at = 0.0
        while not self._stop.is_set():
            now = time.monotonic()
            if now >= beat_at and now - self._loop_seen_at < STALL_SECONDS:
                await self._beat(presence)
                beat_at = now + BEAT_SECONDS
            if self._worker_id and now >= judge_from:
                for dead in await presence.dead_workers(self._worker_id):
                    logger.warning("Worker %d is gone. Taking over its runs.", dead)
                    await presence.release_all(dead, crashed=True)
                    self._loop.call_soon_threadsafe(self._on_freed)
            self._stop.wait(LOOK_SECONDS)
        if self._worker_id:
            with suppress(Unavailable):
                await presence.release_all(self._worker_id, crashed=False)

    async def _beat(self, presence: Presence) -> None:
        if self._worker_id is None or not await presence.heartbeat(self._worker_id):
            self._worker_id = await presence.register(self.name, self._runtime)
            self._loop.call_soon_threadsafe(self._on_identity, self._worker_id)
