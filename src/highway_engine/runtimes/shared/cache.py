"""The waiting runs that a worker keeps in memory, within a budget of bytes."""

import time
from collections import OrderedDict
from collections.abc import Callable, KeysView

from highway_engine.runtimes.shared.footprint import Footprints
from highway_engine.runtimes.shared.garbage import MemoryReclaimer

# Measuring may use this share of the time, plus some time for each byte of growth that it finds.
_TIME_SHARE = 0.005
_SECONDS_PER_BYTE = 0.002 / 2**20
_MAX_SECONDS = 0.01


class RunCache:
    """Evicts the run that has waited longest first. `evict` must drop that run from memory."""

    def __init__(self, max_runs: int, max_bytes: int, evict: Callable[[str], None]) -> None:
        self._max_runs = max_runs
        self._max_bytes = max_bytes
        self._evict = evict
        self._since: OrderedDict[str, float] = OrderedDict()
        self._unmeasured: OrderedDict[str, object] = OrderedDict()
        self._sizes: dict[str, int] = {}  # a run that wakes keeps its size, until it is measured
        self._footprints = Footprints()
        self._allowance = _MAX_SECONDS
        self._allowance_at = time.monotonic()
        self._reclaimer = MemoryReclaimer(max_bytes // 8)
        self.bytes = 0

    @property
    def run_ids(self) -> KeysView[str]:
        return self._since.keys()

    def add(self, run_id: str, contents: object) -> None:
        """The run has begun to wait. All that it holds must be reachable from `contents`."""
        self.take(run_id)
        self._since[run_id], self._unmeasured[run_id] = time.monotonic(), contents
        self.bytes += self._sizes.get(run_id, 0)
        self.trim()

    def take(self, run_id: str) -> None:
        """Remove a run that is busy again."""
        if self._since.pop(run_id, None) is not None:
            self._unmeasured.pop(run_id, None)
            self.bytes -= self._sizes.get(run_id, 0)

    def forget(self, run_id: str) -> None:
        self.take(run_id)
        self._reclaimer.add(self._sizes.pop(run_id, 0))

    def trim(self) -> None:
        """Measure and evict. Call it periodically, as `add` may have no time to measure a run."""
        while len(self._since) > self._max_runs:
            self._drop(next(iter(self._since)))
        now = time.monotonic()
        earned = (now - self._allowance_at) * _TIME_SHARE
        self._allowance, self._allowance_at = min(self._allowance + earned, _MAX_SECONDS), now
        while self._unmeasured and self._allowance > 0 and time.monotonic() < now + _MAX_SECONDS:
            self._measure(*self._unmeasured.popitem(last=False))
        while self.bytes > self._max_bytes:
            self._drop(next(iter(self._since)))
        self._reclaimer.collect_if_due()

    def expire(self, seconds: float) -> None:
        """Evict the runs that have waited at least this long."""
        stale = time.monotonic() - seconds
        while self._since and next(iter(self._since.values())) <= stale:
            self._drop(next(iter(self._since)))

    def _measure(self, run_id: str, contents: object) -> None:
        began = time.monotonic()
        size = self._footprints.measure(run_id, contents)
        growth, self._sizes[run_id] = size - self._sizes.get(run_id, 0), size
        self.bytes += growth
        self._allowance += max(growth, 0) * _SECONDS_PER_BYTE - (time.monotonic() - began)
        if size > self._max_bytes:  # evict it now, rather than after all the others
            self._drop(run_id)

    def _drop(self, run_id: str) -> None:
        self.forget(run_id)
        self._evict(run_id)
