"""Gives the memory of runs that have left back to the system.

That does not happen by itself. Their objects form cycles, which Python collects by their number
and not their size, and glibc keeps what is freed amid its heaps.
"""

import ctypes
import gc
import math
import time

MIN_BYTES = 16 * 2**20

_DELAY_SECONDS = 0.5  # for an evicted run's last write
_TIME_SHARE = 0.05

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)


class Garbage:
    def __init__(self, worth_collecting: int) -> None:
        self._threshold = max(worth_collecting, MIN_BYTES)
        self._bytes = 0
        self._due_at = math.inf
        self._rested_at = 0.0

    def add(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._threshold and self._due_at == math.inf:
            self._due_at = max(time.monotonic() + _DELAY_SECONDS, self._rested_at)

    def collect_if_due(self) -> None:
        if time.monotonic() > self._due_at:
            began = time.thread_time()
            gc.collect()
            _malloc_trim(ctypes.c_size_t(0))
            self._bytes, self._due_at = 0, math.inf
            self._rested_at = time.monotonic() + (time.thread_time() - began) / _TIME_SHARE
