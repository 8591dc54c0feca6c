"""The Python client of the public API."""

from highway_engine.client.client import Client
from highway_engine.client.errors import RunFailed, WaitTimeout

__all__ = ["Client", "RunFailed", "WaitTimeout"]
