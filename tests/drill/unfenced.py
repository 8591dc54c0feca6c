"""A process that imports this accepts the writes of a worker that has been taken over."""

from highway_engine.store.log import writer

_FENCE = "r.epoch = a.fencing_token and r.barrier_seq <= a.seen_seq"

assert _FENCE in writer._APPEND
writer._APPEND = writer._APPEND.replace(_FENCE, "true")
