"""A process that imports this accepts the writes of a worker that has been taken over."""

from highway_engine.store import log

_FENCE = "r.epoch = a.epoch and r.barrier_seq <= a.seen"

assert _FENCE in log._APPEND
log._APPEND = log._APPEND.replace(_FENCE, "true")
