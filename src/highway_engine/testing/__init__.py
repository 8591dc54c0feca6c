"""For your own tests: a real engine whose clock skips, a scripted model, and a replayer."""

from highway_engine.testing.local import LocalEngine
from highway_engine.testing.model_server import Call, Fail, Say
from highway_engine.testing.replaying import replay
from highway_engine.testing.scripted import ScriptedModel

__all__ = ["Call", "Fail", "LocalEngine", "Say", "ScriptedModel", "replay"]
