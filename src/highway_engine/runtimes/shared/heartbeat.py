"""Shows that this worker lives, and frees the runs of workers that do not.

It has a thread and a connection of its own, so that a step which blocks the event loop does not
get its worker taken for dead. For a step that blocks every thread, it has a `stand_in` process.
"""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from threading import Event

from highway_engine.core.background import running
from highway_engine.core.errors import Unavailable
from highway_engine.runtimes.shared import stand_in
from highway_engine.runtimes.shared.leases import Leases, process_identity
from highway_engine.store.database.pool import fresh_session, outages
from highway_engine.store.database.sessions import open_session
from highway_engine.store.scheduling.worker_leases import WorkerLease
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.125
BEAT_SECONDS = 1.0
STALL_SECONDS = 120
"""An event loop that is blocked for this long is hung, and its runs are better off elsewhere."""


class Heartbeat:
    def __init__(
        self,
        store: Store,
        runtime: str,
        on_identity: Callable[[int], None],
        on_freed: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_identity` gets each id that the worker registers under. `on_freed` is called when a
        dead worker's runs have been released."""
        self._url = store.url
        self._clock = store.clock.steady
        self._worker_ids = store.failover.worker_ids
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self._runtime = runtime
        self._on_identity = on_identity
        self._on_freed = on_freed
        self._worker_id: int | None = None
        self._presence: WorkerLease | None = None
        self._stand_in = _StandIn(store.url, self.name)
        self._leases = Leases()
        self._loop = asyncio.get_running_loop()
        self._loop_seen_at = time.monotonic()
        self._stop = Event()

    @asynccontextmanager
    async def beating(self) -> AsyncIterator[None]:
        """Beat until the block ends, then release whatever the worker still owns."""
        thread = asyncio.create_task(asyncio.to_thread(self._run_thread))
        try:
            async with running(self._note_loop_alive):
                yield
        finally:
            self._stop.set()
            await thread

    def _run_thread(self) -> None:
        with closing(self._stand_in):
            asyncio.run(self._stay_connected())

    async def _note_loop_alive(self) -> None:
        while True:
            self._loop_seen_at = time.monotonic()
            await asyncio.sleep(BEAT_SECONDS)

    def _announce(self, worker_id: int) -> None:
        self._worker_ids.append(worker_id)
        self._on_identity(worker_id)

    @property
    def _seconds_until_hung(self) -> float:
        return self._loop_seen_at + STALL_SECONDS - time.monotonic()

    async def _stay_connected(self) -> None:
        while not self._stop.is_set():
            try:
                await self._serve(await self._connect())
            except Exception as error:
                self._reassure_stand_in()
                if isinstance(error.__cause__, TimeoutError):
                    logger.warning("The database has not answered the heartbeat. Reconnecting.")
                else:
                    level = logging.DEBUG if isinstance(error, Unavailable) else logging.ERROR
                    logger.log(level, "The heartbeat is reconnecting: %s", error)
                self._stop.wait(LOOK_SECONDS)
        if self._presence:
            self._presence.session.terminate()

    async def _connect(self) -> WorkerLease:
        """The last session stays open until a new one works, as it may still hold the lock."""
        with outages:
            presence = WorkerLease(await open_session(self._url), self.name)
        try:
            if self._presence:
                await presence.take_over_from(self._presence.session)
        except BaseException:
            presence.session.terminate()
            raise
        self._presence = presence
        self._leases.restart()
        return presence

    async def _serve(self, presence: WorkerLease) -> None:
        beat_at = 0.0
        while not self._stop.is_set():
            if is_beat_due := time.monotonic() >= beat_at:
                await self._beat(presence)
                beat_at = time.monotonic() + BEAT_SECONDS
            if self._worker_id:
                await self._judge(presence, self._worker_id, thoroughly=is_beat_due)
            self._stop.wait(LOOK_SECONDS)
        if self._worker_id:
            with suppress(Unavailable):
                await presence.release_all(self._worker_id, crashed=False)

    async def _beat(self, presence: WorkerLease) -> None:
        if self._seconds_until_hung <= 0:
            return
        known = self._worker_id
        if known is None or not await presence.heartbeat(known, self._clock.behind):
            self._worker_id = await presence.register(
                self._runtime, process_identity(os.getpid()), self._clock.behind
            )
        self._reassure_stand_in()  # before the worker may take a run, and lose the GIL to it
        if self._worker_id and self._worker_id != known:
            self._loop.call_soon_threadsafe(self._announce, self._worker_id)

    async def _judge(self, presence: WorkerLease, own_id: int, *, thoroughly: bool) -> None:
        dead = self._leases.dead(await presence.peers(own_id))
        if not (dead or (thoroughly and self._leases.is_anyone_late)):
            return
        # Our own session proves little: it may have outlived an outage that keeps others out.
        if not await self._lets_workers_in():
            self._leases.restart()
            await presence.note_outage()
            return
        for worker_id in dead and dead & self._leases.dead(await presence.peers(own_id)):
            logger.warning("Worker %d is gone. Taking over its runs.", worker_id)
            await presence.release_all(worker_id, crashed=True)
            self._loop.call_soon_threadsafe(self._on_freed)

    async def _lets_workers_in(self) -> bool:
        with suppress(Unavailable):
            async with fresh_session(self._url) as session:
                return session.is_writable
        return False

    def _reassure_stand_in(self) -> None:
        if self._worker_id:
            self._stand_in.tell(self._worker_id, self._seconds_until_hung)


class _StandIn:
    """The worker's end of the `stand_in` process, which is started again if it dies."""

    def __init__(self, url: str, name: str) -> None:
        # -S, and the path handed over, so that it starts in a few milliseconds.
        self._command = [sys.executable, "-S", "-P", stand_in.__file__, str(os.getpid()), name]
        self._url = url
        self._process: subprocess.Popen[bytes] | None = None

    def tell(self, worker_id: int, seconds: float) -> None:
        try:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = self._start()
            assert self._process.stdin
            self._process.stdin.write(f"{worker_id} {seconds:.0f}\n".encode())
        except OSError as error:
            logger.warning("A step that holds the GIL may cost this worker its runs: %s", error)

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        package_folder = stand_in.__file__.rpartition(f"{os.sep}highway_engine{os.sep}")[0]
        path = os.pathsep.join([*sys.path, package_folder])
        process = subprocess.Popen(
            self._command,
            env=os.environ | {"PYTHONPATH": path, "HWE_DATABASE_URL": self._url},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the worker, which then drains
        )
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        return process
