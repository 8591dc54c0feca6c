"""For testing your own workflows: a real engine whose clock skips, and a replayer."""

from highway_engine.testing.local import LocalEngine
from highway_engine.testing.replaying import replay

__all__ = ["LocalEngine", "replay"]
