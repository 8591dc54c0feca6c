"""A small process that sends its worker's heartbeats while a step holds the GIL.

Every second the worker writes a line to it: the worker's id, and for how many seconds the proxy may
beat for it. That is seldom needed, so most imports are put off until the lines stop.
"""

import os
import select
import sys
import threading
import time

QUIET_SECONDS = 3


def main(worker_pid: int, name: str) -> None:
    worker_id, heard_at, until = 0, 0.0, 0.0
    beat = threading.Thread()
    # A fork of the worker would keep the pipe open, so the parent is checked as well.
    while os.getppid() == worker_pid:
        if select.select([0], [], [], 1)[0]:
            if not (words := os.read(0, 2**16).split()):
                return
            heard_at = time.monotonic()
            worker_id, until = int(words[-2]), heard_at + int(words[-1])
        elif heard_at + QUIET_SECONDS < time.monotonic() < until and not beat.is_alive():
            beat = threading.Thread(target=_beat, args=(worker_pid, worker_id, name), daemon=True)
            beat.start()


def _beat(worker_pid: int, worker_id: int, name: str) -> None:
    from contextlib import suppress

    import psutil

    with suppress(psutil.NoSuchProcess):
        status = psutil.Process(worker_pid).status()
        if status in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            return

    import asyncio

    from highway_engine.core.errors import Unavailable
    from highway_engine.store.database.pool import fresh_session
    from highway_engine.store.scheduling.worker_leases import WorkerLease

    async def beat() -> None:
        async with fresh_session(os.environ["HWE_DATABASE_URL"]) as session:
            await WorkerLease(session, name).heartbeat_by_proxy(worker_id)

    with suppress(Unavailable):
        asyncio.run(beat())


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
    os._exit(0)
