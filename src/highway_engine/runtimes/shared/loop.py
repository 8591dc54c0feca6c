"""An asyncio event loop with no I/O and no clock of its own, so that replay gives the same run."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any, NoReturn, Protocol

from anyio._backends._asyncio import AsyncIOBackend

from highway_engine.core.errors import InvalidInput, WorkflowStalled
from highway_engine.runtimes.shared.watchdog import Watch

logger = logging.getLogger(__name__)

_CANCELLED_BY_ANYIO = "Cancelled via cancel scope"
_ANYIO_RETRY = "_deliver_cancellation"
_ANYIO_RETRIES_PER_OUTCOME = 50


class DurableClock(Protocol):
    def timestamp(self) -> float: ...

    def sleep(self, seconds: float) -> Awaitable[None]: ...


class _Task(asyncio.Task[Any]):
    """Hashes by age, not by address, so that the sets of `asyncio.wait` keep their order."""

    def __init__(self, coroutine: Any, number: int, **options: Any) -> None:
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._number

    def cancel(self, msg: Any = None) -> bool:
        if not (isinstance(msg, str) and msg.startswith(_CANCELLED_BY_ANYIO)):
            return super().cancel(msg)
        loop = self.get_loop()
        assert isinstance(loop, WorkflowLoop)
        return loop.wake_by_age(self._number, super().cancel, msg)


class _AnyioState:
    """What a loop keeps once anyio has cancelled one of its tasks."""

    def __init__(self) -> None:
        self.cancelled: dict[int, deque[asyncio.Handle]] = {}
        """The callbacks that wake the cancelled tasks, by the tasks' numbers."""
        self._retries: Counter[object] = Counter()
        self._postponed: list[asyncio.Handle] = []

    def take_cancelled(self) -> list[asyncio.Handle]:
        cancelled, self.cancelled = self.cancelled, {}
        return [handle for number in sorted(cancelled) for handle in cancelled[number]]

    def postpones(self, callback: Callable[..., object], handle: asyncio.Handle) -> bool:
        """A scope cancels its tasks at every tick until they end, which may take an outcome."""
        if getattr(callback, "__name__", None) != _ANYIO_RETRY:
            return False
        self._retries[callback] += 1
        if is_spinning := self._retries[callback] > _ANYIO_RETRIES_PER_OUTCOME:
            self._postponed.append(handle)
        return is_spinning

    def take_postponed(self) -> list[asyncio.Handle]:
        postponed, self._postponed = self._postponed, []
        self._retries.clear()
        return postponed


def _ignore(error: BaseException) -> None:
    pass


class WorkflowLoop(asyncio.AbstractEventLoop):
    def __init__(
        self, workflow: str, clock: DurableClock, on_task_error: Callable[[BaseException], None]
    ) -> None:
        self._watch = Watch(workflow)
        self._clock: DurableClock | None = clock
        self._on_task_error = on_task_error
        self._ready: deque[asyncio.Handle] = deque()
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._created = 0
        self._abandoned = False
        self.is_replaying = False
        self._timers: dict[int, asyncio.Task[None]] = {}
        self._last_fired = 0.0
        self._anyio: _AnyioState | None = None

    def run_until_blocked(self) -> WorkflowStalled | None:
        """Run until every task is waiting, or until the watchdog interrupts one."""
        outer_loop = asyncio._get_running_loop()
        outer_task = asyncio.current_task(outer_loop) if outer_loop else None
        if outer_task:
            asyncio._leave_task(outer_task.get_loop(), outer_task)
        asyncio._set_running_loop(self)
        if self._anyio:
            self._ready += self._anyio.take_postponed()
        try:
            self._watch.run(self._run_ready)
        finally:
            asyncio._set_running_loop(outer_loop)
            if outer_task:
                asyncio._enter_task(outer_task.get_loop(), outer_task)
        return self._watch.stall

    def _run_ready(self) -> None:
        while self._ready and not self._watch.stall:
            handle = self._ready.popleft()
            try:
                if not handle.cancelled():
                    handle._run()
            except (SystemExit, KeyboardInterrupt):
                pass  # asyncio passes these on to stop the process, but their task has them too

    def abandon(self) -> None:
        """Unwind the tasks now, rather than whenever the garbage collector finds them."""
        self._abandoned = True
        for _ in range(10):  # a task may catch its cancellation and wait again
            if not self._tasks:
                break
            for task in list(self._tasks):
                task.cancel()
            if self.run_until_blocked():
                break
        # Both lead back here, and would keep the run in memory.
        self._on_task_error, self._clock = _ignore, None

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        if not (self._anyio and self._anyio.postpones(callback, handle)):
            self._ready.append(handle)
        return handle

    def wake_by_age(self, number: int, cancel: Callable[[Any], bool], message: Any) -> bool:
        """anyio cancels tasks in the order of their scopes' addresses, which replay cannot keep."""
        anyio = self._anyio = self._anyio or _AnyioState()
        if not anyio.cancelled:
            self.call_soon(lambda: self._ready.extend(anyio.take_cancelled()))
        ready, self._ready = self._ready, anyio.cancelled.setdefault(number, deque())
        try:
            return cancel(message)
        finally:
            self._ready = ready

    def time(self) -> float:
        """The time of the last outcome. It never lies before a timer that has fired."""
        return max(self._clock.timestamp() if self._clock else 0, self._last_fired)

    def call_later(  # type: ignore[override]
        self, delay: float, callback: Callable[..., object], *args: Any, context: Any = None
    ) -> asyncio.TimerHandle:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(  # type: ignore[override]
        self, when: float, callback: Callable[..., object], *args: Any, context: Any = None
    ) -> asyncio.TimerHandle:
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        self._timers[id(timer)] = self.create_task(self._fire_when_due(timer))
        return timer

    async def _fire_when_due(self, timer: asyncio.TimerHandle) -> None:
        if self._clock:
            await self._clock.sleep(timer.when() - self._clock.timestamp())
        del self._timers[id(timer)]
        self._last_fired = max(self._last_fired, timer.when())
        self._ready.append(timer)

    def _timer_handle_cancelled(self, timer: asyncio.TimerHandle) -> None:
        if waiting := self._timers.pop(id(timer), None):
            waiting.cancel()

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        self._created += 1
        task = _Task(coro, self._created, loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if task._exception is not None:  # `exception()` would mark it as seen
            self._on_task_error(task._exception)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self._abandoned:
            logger.warning(
                "In a workflow: %s", context["message"], exc_info=context.get("exception")
            )

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def get_task_factory(self) -> None:
        return None


def _no_io(*args: Any, **options: Any) -> NoReturn:
    raise InvalidInput(
        "Workflow code cannot do I/O, use threads or control the event loop, because it is "
        "replayed. Move the call into a function and run that with ctx.step()."
    )


# Whatever else asyncio offers would raise a bare NotImplementedError.
for _name in vars(asyncio.AbstractEventLoop).keys() - vars(WorkflowLoop).keys():
    if not _name.startswith("_"):
        setattr(WorkflowLoop, _name, _no_io)

_run_in_thread = AsyncIOBackend.run_sync_in_worker_thread


def _run_in_thread_unless_replayed(*args: Any, **options: Any) -> Any:
    """anyio has threads of its own, and asks the loop nothing until the function has run."""
    if isinstance(asyncio.get_running_loop(), WorkflowLoop):
        _no_io()
    return _run_in_thread(*args, **options)


AsyncIOBackend.run_sync_in_worker_thread = staticmethod(_run_in_thread_unless_replayed)  # type: ignore[method-assign]
