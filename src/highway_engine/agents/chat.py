"""A chat in progress: what the listener, the turn and its tool calls share."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from highway_engine.agents.audience import Audience
from highway_engine.agents.spec import AgentSpec, is_timezone
from highway_engine.agents.state import Answer, Doubt, Incoming, State
from highway_engine.agents.transcript import Transcript
from highway_engine.core.context import Context
from highway_engine.core.driver import WITHOUT_WAITING
from highway_engine.core.errors import EngineError
from highway_engine.core.values import Json, JsonObject

T = TypeVar("T")


class NotRun(EngineError):
    """Why a call has no result, in words for the model."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Stopped(NotRun):
    def __init__(self) -> None:
        super().__init__("cancelled", "The user stopped the turn, so this call was cancelled.")


class Chat:
    """Tasks coordinate in one way: they change the chat and `notify`, or wait `until` it suits."""

    def __init__(
        self,
        ctx: Context,
        spec: AgentSpec,
        state: State,
        audience: Audience,
        transcript: Transcript,
    ) -> None:
        self.ctx = ctx
        self.spec = spec
        self.state = state
        self.audience = audience
        self.transcript = transcript
        self.stopped = False
        """The turn must wind down."""
        self.closing = False
        """The chat ends as soon as it has nothing new to answer."""
        self.user_left = False
        """Nobody will send a message or decide an approval any more."""
        self.cancelled = False
        self._changed = asyncio.Event()
        self._watchers: list[asyncio.Task[None]] = []
        for doubt in state.doubts:
            self.watch(self._await_resolution(doubt))

    @property
    def has_news(self) -> bool:
        """Something has happened that the model does not know."""
        return bool(self.state.unread) or any(doubt.resolution for doubt in self.state.doubts)

    @property
    def is_over(self) -> bool:
        return self.cancelled or (self.closing and not self.has_news)

    @property
    def dealt_with(self) -> int | None:
        """The place in the chat's log after which a message withdraws a confirmation."""
        unread = [message.seq for message in self.state.unread if message.seq]
        return unread[0] - 1 if unread else self.state.heard_up_to

    @property
    def timezone(self) -> str:
        return self.state.timezone or self.spec.timezone

    def set_timezone(self, name: object) -> None:
        """A browser sends its zone unasked, so an unknown one is no reason to refuse a message."""
        if isinstance(name, str) and is_timezone(name):
            self.state.timezone = name
        elif name:
            asked = f"{name!s:.80}"
            warning = (
                f"'{asked}' is no time zone that this server knows, so dates stay in "
                f"{self.timezone}. Use one like Europe/Paris."
            )
            payload = {"asked": asked, "timezone": self.timezone, "message": warning}
            self.ctx.record("timezone_ignored", payload)

    def hear(self, message: Incoming) -> None:
        self.transcript.write_user_message(message.text, message.seq)
        self.state.unread.append(message)
        self.note_heard(message.seq)
        self.notify()

    def note_heard(self, seq: int) -> None:
        if seq and not self.user_left:  # `end_chat` holds for whatever is asked after it too
            self.state.heard_up_to = max(self.state.heard_up_to or 0, seq)

    async def answer(self, answer: Answer, *, mid_turn: bool = False) -> None:
        """Hand the word back, to the senders of all the messages that a model has seen."""
        messages, self.state.unanswered = self.state.unanswered, []
        self.state.last_answer = answer
        await self.audience.answer(messages, answer, is_last=self.is_over and not mid_turn)

    def show_tool(self, tool: str | None, arguments: JsonObject, missing: list[str]) -> None:
        self.show("tool_data", {"tool": tool, "arguments": arguments, "missing": missing})

    def show(self, variable: str, value: Json) -> None:
        self.ctx.set_variable(variable, value, public=self.audience.is_present)

    def add_actions(self, actions: list[JsonObject]) -> None:
        """A parent must learn of whatever its sub-agent did, however that ends."""
        if self.transcript.agent:
            self.state.actions += actions

    def add_doubt(self, doubt: Doubt) -> None:
        self.state.doubts.append(doubt)
        self.watch(self._await_resolution(doubt))

    def stop(self) -> None:
        self.stopped = True
        self.notify()

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task whose end `until` notices."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.notify())
        return task

    async def unless_stopped(self, work: Coroutine[Any, Any, T]) -> T:
        task = self.start(work)
        await self.until(lambda: task.done() or self.stopped)
        # After a cancel the workflow may clean up, which must not overtake the step.
        if task.cancel(None if self.cancelled else WITHOUT_WAITING):
            await asyncio.wait([task])
            raise Stopped
        return task.result()

    def watch(self, watcher: Coroutine[Any, Any, None]) -> None:
        """Wait for something in the background, for as long as the chat lasts."""
        self._watchers.append(asyncio.create_task(watcher))

    def stop_watching(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()

    async def _await_resolution(self, doubt: Doubt) -> None:
        if doubt.resolution is None:
            doubt.resolution = await self.ctx.wait_for_resolution(doubt.step_id)
            self.notify()
