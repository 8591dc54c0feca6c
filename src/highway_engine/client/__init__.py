"""The Python client of the public API."""

from highway_engine.client.async_client import AsyncClient
from highway_engine.client.chat import AsyncChatHandle, Reply
from highway_engine.client.client import ChatHandle, Client
from highway_engine.client.errors import RunFailed, TurnFailed, WaitTimeout

__all__ = [
    "AsyncChatHandle",
    "AsyncClient",
    "ChatHandle",
    "Client",
    "Reply",
    "RunFailed",
    "TurnFailed",
    "WaitTimeout",
]
