"""Takes a running tool's reports of progress to the chat, and thins them out if they are many."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Generator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

from highway_engine.chat.events import ToolProgress
from highway_engine.chat.writer import MessageRef, emit
from highway_engine.core.errors import EngineError, InvalidInput
from highway_engine.core.steps import current_step
from highway_engine.tools.secrets import excerpt

BURST = 20
"""This many reports of an attempt are all shown. After them, the latest is shown each second."""
PAUSE_SECONDS = 1.0

_reporter: ContextVar["Reporter | None"] = ContextVar("reporter", default=None)


class Reported:
    """What `ctx.progress()` returns. Awaiting it is optional, and lets the report go out."""

    def __await__(self) -> Generator[Any, None, None]:
        return asyncio.sleep(0).__await__()


class Reporter:
    def __init__(self, ref: MessageRef, call_id: str, name: str) -> None:
        self._step = current_step()
        self._ref, self._call = ref, (call_id, name)
        self._unsent: deque[ToolProgress] = deque()
        self._has_reports = False
        self._accepted = 0
        self._sender: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    @classmethod
    def current(cls) -> "Reporter":
        """A step that no agent called has no chat, and reports to its run's log."""
        if reporter := _reporter.get():
            return reporter
        step = current_step()
        return cls(MessageRef("", step.run.id, None, True), step.id, step.id.rpartition(":")[0])

    def report(self, message: str, done: float | None, total: float | None) -> None:
        """Safe to call from any thread."""
        for number in (done, total):
            if number is not None and not (
                isinstance(number, int | float) and math.isfinite(number)
            ):
                raise InvalidInput(f"`done` and `total` must be numbers, not {number!r:.80}.")
        text, ref = excerpt(str(message)), self._ref
        event = ToolProgress(
            *self._call, text, done, total, agent=ref.agent, background=ref.background
        )
        self._has_reports = True
        self._step.loop.call_soon_threadsafe(self._queue, event)

    async def flush(self) -> None:
        if self._has_reports:
            await asyncio.sleep(0)  # the last of them are on their way to `_queue`
        self._closing.set()
        if self._sender:
            await self._sender

    def close(self) -> None:
        self._closing.set()
        if self._sender:
            self._sender.cancel()

    def _queue(self, event: ToolProgress) -> None:
        if self._closing.is_set():
            return
        self._accepted += 1
        if self._accepted > BURST and self._unsent:
            self._unsent.pop()
        self._unsent.append(event)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._unsent:
            with suppress(EngineError):  # a report that is lost must not fail the tool
                await emit(self._step, self._ref.run_id, self._unsent.popleft())
            if self._accepted > BURST and len(self._unsent) <= 1:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), PAUSE_SECONDS)


@asynccontextmanager
async def reporting_to(ref: MessageRef, call_id: str, name: str) -> AsyncIterator[None]:
    """Around a tool's call. Its last report is logged before its result."""
    _reporter.set(reporter := Reporter(ref, call_id, name))
    try:
        yield
        await reporter.flush()
    finally:
        reporter.close()
