"""The memory that a workflow shares with a framework's turn, and the steps that reach into it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import Context, copy_context
from typing import Any, NamedTuple, TypeAlias
from uuid import uuid4

from highway_engine.core.errors import EngineError, RecordedError, causes, ungrouped
from highway_engine.core.events import ENGINE_PREFIX
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json, JsonObject
from highway_engine.integrations.bridge.requests import AnyRequest, CallTool, Ending, Progress
from highway_engine.runtimes.shared import threads

WAKE = f"{ENGINE_PREFIX}framework"
"""The signal by which a framework makes a request while its workflow waits for another."""

SIBLING_SECONDS = 0.05
"""How long a tool call waits for the others of its reply, so that a person is asked about all."""

Body: TypeAlias = Callable[[Any], Awaitable[Any]]


class CallDropped(EngineError):
    code = "unknown_tool"

    def __init__(self) -> None:
        super().__init__("The agent no longer makes this call, so it did not run.")


class _Offer(NamedTuple):
    body: Body
    context: Context


class Channel:
    """The workflow fills `state`, `logged`, `outcomes` and `records`, live and on replay alike.

    The framework is started by the first step that needs it, so never by replay.
    """

    def __init__(
        self, run: Callable[["Channel"], Coroutine[Any, Any, Ending]], state: JsonObject
    ) -> None:
        self.state = state
        self.logged: dict[str, AnyRequest] = {}
        self.outcomes: dict[str, Any] = {}
        self.records: JsonObject = {}
        self.awaited_siblings: set[str] = set()
        """The ids of the latest reply's tool calls that have not been requested yet."""
        self._run = run
        self._task: asyncio.Task[Ending] | None = None
        self._waker: asyncio.Task[None] | None = None
        self._unsent = Progress()
        self._new_state: JsonObject = {}
        self._is_committed = True
        self._offers: dict[str, _Offer | None] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._is_heard = True
        self._is_closed = False

    # The workflow's side.

    def deliver(self, key: str, outcome: Any) -> None:
        self.outcomes[key] = outcome
        self._offers.pop(key, None)
        self._notify()

    def set_heard(self, is_heard: bool) -> None:
        """Whether an `advance` step is coming. If not, news must wake the workflow."""
        self._is_heard = is_heard
        self._notify()

    def close(self) -> None:
        self._is_closed = True
        self._notify()
        if self._task:
            self._task.cancel()

    # Steps.

    async def advance(self, wait: bool) -> Progress:
        """Take the framework's news. That this has begun shows that all before it is committed."""
        task = self._start()
        self._is_committed = True
        self._notify()
        if wait:
            await self._until(self._has_news)
        if self.awaited_siblings and any(isinstance(r, CallTool) for r in self._unsent.requests):
            with suppress(TimeoutError):
                async with asyncio.timeout(SIBLING_SECONDS):
                    await self._until(lambda: not self.awaited_siblings)
        progress, self._unsent = self._unsent, Progress()
        self._is_committed = not progress.records
        self._add_state_to(progress)
        if task.done():
            progress.records, progress.ending = {}, _ending_of(task)
        return progress

    async def perform(self, argument: Any, key: str) -> Any:
        """Run the body of a request, once the framework has come to it."""
        if not self._is_closed:
            task = self._start()
            await self._until(lambda: key in self._offers or task.done() or self._is_closed)
        if self._is_closed or not (offer := self._offers.get(key)):
            raise CallDropped
        own = copy_context()
        for variable, value in offer.context.items():
            if variable not in own:
                variable.set(value)
        return await offer.body(argument)

    # The framework's side.

    async def request(self, request: AnyRequest, body: Body | None = None) -> Any:
        """The outcome, which the log may have already. A failure is returned as its error."""
        if request.key not in self.outcomes:
            if body:
                self._offers[request.key] = _Offer(body, copy_context())
            self.send(request)
            try:
                await self._until(lambda: request.key in self.outcomes)
            except asyncio.CancelledError:
                self.drop(request.key)
                raise
        return self.outcomes[request.key]

    def send(self, request: AnyRequest) -> None:
        if request.key not in self.logged:
            self._unsent.requests.append(request)
        self._notify()

    def drop(self, key: str) -> None:
        """Keep a call from starting, as the framework has given it up or passed it by."""
        self._offers[key] = None
        self._notify()

    def record(self, key: str, value: Json) -> None:
        self._unsent.records[key] = value
        self._notify()

    def send_state(self, state: JsonObject) -> None:
        """It goes with the next request."""
        self._new_state = state

    async def commit_records(self) -> None:
        await self._until(lambda: self._is_committed and not self._unsent.records)

    def _add_state_to(self, progress: Progress) -> None:
        for name, value in self._new_state.items():
            before = self.state.get(name)
            if (
                before
                and isinstance(before, list)
                and isinstance(value, list)
                and value[: len(before)] == before
            ):
                if added := value[len(before) :]:
                    progress.appended[name] = added
            elif value != before:
                progress.state[name] = value

    def _start(self) -> asyncio.Task[Ending]:
        if self._task is None:
            context = copy_context()
            context.run(threads.of_step.set, None)  # its threads outlive the step that starts it
            self._task = asyncio.create_task(self._run(self), context=context)
            self._task.add_done_callback(self._on_end)
            self._waker = asyncio.create_task(self._wake_workflow())
        return self._task

    def _on_end(self, task: asyncio.Task[Ending]) -> None:
        if not task.cancelled():
            task.exception()  # nobody reads it if the turn was stopped
        self._notify()

    async def _wake_workflow(self) -> None:
        step = current_step()
        with suppress(EngineError):  # the run has ended
            while True:
                await self._until(lambda: not self._is_heard and self._has_news())
                self._is_heard = True
                await step.services.signal(step.run.id, WAKE, None, key=uuid4().hex)

    def _has_news(self) -> bool:
        return bool(
            self._unsent.requests or self._unsent.records or (self._task and self._task.done())
        )

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._is_closed:
                raise asyncio.CancelledError
            self._waiters.append(changed := asyncio.get_running_loop().create_future())
            await changed

    def _notify(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


def _ending_of(task: asyncio.Task[Ending]) -> Ending:
    """A step's failure keeps its code, in whatever error the framework has wrapped it."""
    try:
        return task.result()
    except Exception as error:
        first = ungrouped(error)
        recorded = (cause for cause in causes(first) if isinstance(cause, RecordedError))
        raise next(recorded, first) from None
