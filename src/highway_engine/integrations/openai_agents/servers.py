"""Connects to the MCP servers that an application has left unconnected, once for each worker."""

import asyncio
from contextvars import Context

from agents.mcp import MCPServer

_connections: dict[MCPServer, tuple[asyncio.Task[None], asyncio.Future[None]]] = {}


async def connect(server: MCPServer) -> None:
    if server not in _connections:
        if getattr(server, "session", True) is not None:
            return
        ready = asyncio.get_running_loop().create_future()
        _connections[server] = asyncio.create_task(_hold(server, ready), context=Context()), ready
    await asyncio.shield(_connections[server][1])


async def drop_if_broken(server: MCPServer) -> None:
    """The next turn then connects afresh."""
    if held := _connections.get(server):
        try:
            await server.session.list_tools()  # type: ignore[attr-defined]
        except Exception:
            held[0].cancel()
            await asyncio.wait([held[0]])


async def _hold(server: MCPServer, ready: asyncio.Future[None]) -> None:
    """A connection must be closed by the task that opened it."""
    try:
        await server.connect()  # type: ignore[no-untyped-call]
        ready.set_result(None)
        await asyncio.Event().wait()
    except Exception as error:
        if not ready.done():
            ready.set_exception(error)
    finally:
        ready.cancel()
        try:
            await server.cleanup()  # type: ignore[no-untyped-call]
        finally:
            del _connections[server]
