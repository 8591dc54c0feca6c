"""Keeps a stdio server's process between a run's calls, so that it starts once and keeps its state.

No two runs share a process, since what it remembers may be one user's.
"""

import asyncio
import contextvars
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, TextIO, TypeAlias, cast

if TYPE_CHECKING:
    from mcp import Client
    from mcp.client.stdio import StdioServerParameters

IDLE_SECONDS = 300
MAX_IDLE = 16

_STDERR_BYTES = 2000

_Key: TypeAlias = tuple[asyncio.AbstractEventLoop, str, str]

_processes: dict[_Key, "_Process"] = {}
"""Those that may take another call, with the most recently used last."""


class DidNotStart(Exception):
    """Its message is the end of what the process wrote to stderr."""


class _Process:
    """The SDK's client must close in the task that opened it, so that is a task of its own."""

    def __init__(self, key: _Key, server: "StdioServerParameters") -> None:
        self.key = key
        self.calls = 0
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._idle_timer: asyncio.TimerHandle | None = None
        self._task = asyncio.create_task(self._run(server), context=contextvars.Context())
        self._task.add_done_callback(lambda _: self._withdraw())

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator["Client"]:
        self.calls += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            yield await asyncio.shield(self.client)
        except asyncio.CancelledError:  # as by a time-out: the process may be stuck in this call
            self._withdraw()
            raise
        finally:
            self.calls -= 1
            if _processes.get(self.key) is not self:
                self.retire()
            elif not self.calls:
                self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.retire)

    def retire(self) -> None:
        """Take no more calls, and end once those under way have."""
        self._withdraw()
        if not (self.calls or self._task.cancelling()):
            self._task.cancel()

    def _withdraw(self) -> None:
        if _processes.get(self.key) is self:
            del _processes[self.key]

    async def _run(self, server: "StdioServerParameters") -> None:
        from mcp import Client
        from mcp.client.stdio import stdio_client

        with TemporaryFile() as stderr:
            try:
                streams = stdio_client(server, cast(TextIO, stderr))  # it needs only the descriptor
                async with Client(streams, validate_tool_results=False) as client:
                    self.client.set_result(client)
                    await asyncio.Event().wait()
            except Exception as error:
                if not self.client.done():
                    stderr.seek(max(stderr.seek(0, 2) - _STDERR_BYTES, 0))
                    wrote = stderr.read().decode(errors="replace").strip()
                    self.client.set_exception(DidNotStart(wrote) if wrote else error)


@asynccontextmanager
async def process_of(run_id: str, server: "StdioServerParameters") -> AsyncIterator["Client"]:
    """A session with the run's process, which is started if there is none or it has died."""
    key = asyncio.get_running_loop(), run_id, server.model_dump_json()
    if (kept := _processes.get(key)) and not await _is_alive(kept):
        kept.retire()
    process = _processes.pop(key) if key in _processes else _Process(key, server)
    _processes[key] = process
    try:
        async with process.in_use() as client:
            yield client
    finally:
        own = [each for other, each in _processes.copy().items() if other[0] is key[0]]
        for oldest in [each for each in own if not each.calls][:-MAX_IDLE]:
            oldest.retire()


async def _is_alive(process: _Process) -> bool:
    """Asked first, since a call that is sent to a dead process has an unknown outcome."""
    from mcp import MCPError
    from mcp.types import CONNECTION_CLOSED

    async with process.in_use() as client:
        try:
            await client.list_tools(cache_mode="refresh")  # newer protocols have no ping
        except MCPError as error:
            return error.code != CONNECTION_CLOSED
    return True
