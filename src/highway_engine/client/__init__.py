"""The Python client of the public API, and the events that a chat's stream is mostly read for."""

from highway_engine.chat.client_tools import ClientToolResult
from highway_engine.chat.events import (
    MessageCompleted,
    MessageDelta,
    MessageDiscarded,
    ToolProgress,
)
from highway_engine.client.async_client import AsyncClient
from highway_engine.client.chat import AsyncChatHandle, Reply
from highway_engine.client.client import ChatHandle, Client
from highway_engine.client.errors import RunFailed, TurnFailed, WaitTimeout

__all__ = [
    "AsyncChatHandle",
    "AsyncClient",
    "ChatHandle",
    "Client",
    "ClientToolResult",
    "MessageCompleted",
    "MessageDelta",
    "MessageDiscarded",
    "Reply",
    "RunFailed",
    "ToolProgress",
    "TurnFailed",
    "WaitTimeout",
]
