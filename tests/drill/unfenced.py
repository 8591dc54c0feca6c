"""A process that imports this accepts the writes of a worker that has been taken over."""

from highway_engine.store.log import writer

_FENCE = "r.epoch = a.epoch and r.barrier_seq <= a.seen"

assert _FENCE in writer._APPEND
writer._APPEND = writer._APPEND.replace(_FENCE, "true")
