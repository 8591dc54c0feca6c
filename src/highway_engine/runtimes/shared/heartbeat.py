"""Shows that this worker is alive, and releases the runs of workers that are dead.

It has its own thread and connection, so that a step which blocks the event loop does not make the
worker look dead. While a step blocks every thread, the `heartbeat_proxy` process beats instead.
"""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from threading import Event

from highway_engine.core.background import running
from highway_engine.core.errors import Unavailable
from highway_engine.core.flow import DEFAULT_QUEUE
from highway_engine.runtimes.shared import heartbeat_proxy
from highway_engine.runtimes.shared.leases import LeaseMonitor, process_identity
from highway_engine.store.database.pool import fresh_session, outages
from highway_engine.store.database.sessions import open_session
from highway_engine.store.scheduling.worker_leases import WorkerLease
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.125
BEAT_SECONDS = 1.0
STALL_SECONDS = 120
"""An event loop that is blocked for this long is hung. The beats stop, and its runs move."""


class Heartbeat:
    def __init__(
        self,
        store: Store,
        runtime: str,
        on_registered: Callable[[int], None],
        on_freed: Callable[[], None] = lambda: None,
        queues: Sequence[str] = (DEFAULT_QUEUE,),
    ) -> None:
        """`on_registered` gets each id that the worker registers under. `on_freed` is called when a
        dead worker's runs have been released."""
        self._url = store.url
        self._clock = store.clock.steady
        self._worker_ids = store.failover.worker_ids
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self._runtime = runtime
        self._queues = queues
        self._on_registered = on_registered
        self._on_freed = on_freed
        self._worker_id: int | None = None
        self._lease: WorkerLease | None = None
        self._proxy = _ProxyProcess(store.url, self.name)
        self._monitor = LeaseMonitor()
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
        with closing(self._proxy):
            asyncio.run(self._stay_connected())

    async def _note_loop_alive(self) -> None:
        while True:
            self._loop_seen_at = time.monotonic()
            await asyncio.sleep(BEAT_SECONDS)

    def _announce(self, worker_id: int) -> None:
        self._worker_ids.append(worker_id)
        self._on_registered(worker_id)

    @property
    def _seconds_until_hung(self) -> float:
        return self._loop_seen_at + STALL_SECONDS - time.monotonic()

    async def _stay_connected(self) -> None:
        while not self._stop.is_set():
            try:
                await self._serve(await self._connect())
            except Exception as error:
                self._update_proxy()
                if isinstance(error.__cause__, TimeoutError):
                    logger.warning("The database has not answered the heartbeat. Reconnecting.")
                else:
                    level = logging.DEBUG if isinstance(error, Unavailable) else logging.ERROR
                    logger.log(level, "The heartbeat is reconnecting: %s", error)
                self._stop.wait(POLL_SECONDS)
        if self._lease:
            self._lease.session.terminate()

    async def _connect(self) -> WorkerLease:
        """The previous session stays open until a new one works, as it may still hold the lock."""
        with outages():
            lease = WorkerLease(await open_session(self._url), self.name)
        try:
            if self._lease:
                await lease.take_over_from(self._lease.session)
        except BaseException:
            lease.session.terminate()
            raise
        self._lease = lease
        self._monitor.restart()
        return lease

    async def _serve(self, lease: WorkerLease) -> None:
        beat_at = 0.0
        while not self._stop.is_set():
            if is_beat_due := time.monotonic() >= beat_at:
                await self._beat(lease)
                beat_at = time.monotonic() + BEAT_SECONDS
            if self._worker_id:
                await self._check_peers(lease, self._worker_id, thoroughly=is_beat_due)
            self._stop.wait(POLL_SECONDS)
        if self._worker_id:
            with suppress(Unavailable):
                await lease.release_all(self._worker_id, crashed=False)

    async def _beat(self, lease: WorkerLease) -> None:
        if self._seconds_until_hung <= 0:
            return
        known = self._worker_id
        if known is None or not await lease.heartbeat(known, self._clock.behind):
            self._worker_id = await lease.register(
                self._runtime, process_identity(os.getpid()), self._clock.behind, self._queues
            )
        self._update_proxy()  # before the worker claims a run whose step may hold the GIL
        if self._worker_id and self._worker_id != known:
            self._loop.call_soon_threadsafe(self._announce, self._worker_id)

    async def _check_peers(self, lease: WorkerLease, own_id: int, *, thoroughly: bool) -> None:
        dead = self._monitor.dead(await lease.peers(own_id))
        if not (dead or (thoroughly and self._monitor.is_anyone_late)):
            return
        # This session may have survived an outage that keeps the other workers from connecting.
        if not await self._accepts_connections():
            self._monitor.restart()
            await lease.note_outage()
            return
        for worker_id in dead and dead & self._monitor.dead(await lease.peers(own_id)):
            logger.warning("Worker %d is gone. Taking over its runs.", worker_id)
            await lease.release_all(worker_id, crashed=True)
            self._loop.call_soon_threadsafe(self._on_freed)

    async def _accepts_connections(self) -> bool:
        with suppress(Unavailable):
            async with fresh_session(self._url) as session:
                return session.is_writable
        return False

    def _update_proxy(self) -> None:
        if self._worker_id:
            self._proxy.tell(self._worker_id, self._seconds_until_hung)


class _ProxyProcess:
    """Starts the `heartbeat_proxy` process, keeps it informed, and restarts it if it dies."""

    def __init__(self, url: str, name: str) -> None:
        # With -S it starts in a few milliseconds, but needs the import path passed to it.
        self._command = [sys.executable, "-SP", heartbeat_proxy.__file__, str(os.getpid()), name]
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
        package_folder = heartbeat_proxy.__file__.rpartition(f"{os.sep}highway_engine{os.sep}")[0]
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
