"""Returns the memory of evicted runs to the operating system.

That does not happen by itself. Their objects form cycles, which Python collects by their number
and not their size, and glibc keeps freed memory that lies in the middle of a heap.
"""

import ctypes
import gc
import math
import time

MIN_BYTES = 16 * 2**20

_DELAY_SECONDS = 0.5  # for an evicted run's last write
_TIME_SHARE = 0.05

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)


class MemoryReclaimer:
    def __init__(self, threshold_bytes: int) -> None:
        self._threshold = max(threshold_bytes, MIN_BYTES)
        self._bytes = 0
        self._due_at = math.inf
        self._not_before = 0.0

    def add(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._threshold and self._due_at == math.inf:
            self._due_at = max(time.monotonic() + _DELAY_SECONDS, self._not_before)

    def collect_if_due(self) -> None:
        if time.monotonic() > self._due_at:
            began = time.thread_time()
            gc.collect()
            _malloc_trim(ctypes.c_size_t(0))
            self._bytes, self._due_at = 0, math.inf
            self._not_before = time.monotonic() + (time.thread_time() - began) / _TIME_SHARE
