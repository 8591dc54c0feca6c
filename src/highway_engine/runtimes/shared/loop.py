"""An asyncio event loop with no I/O and no clock, so that the same inputs give the same run."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import Any, NoReturn

from highway_engine.core.errors import InvalidInput, WorkflowStalled
from highway_engine.runtimes.shared.watchdog import Watch

logger = logging.getLogger(__name__)


class _Task(asyncio.Task[Any]):
    """Hashes by age, not by address, so that the sets of `asyncio.wait` keep their order."""

    def __init__(self, coroutine: Any, number: int, **options: Any) -> None:
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._number


def _ignore(error: BaseException) -> None:
    pass


class WorkflowLoop(asyncio.AbstractEventLoop):
    def __init__(self, workflow: str, on_task_error: Callable[[BaseException], None]) -> None:
        self._watch = Watch(workflow)
        self._on_task_error = on_task_error
        self._ready: deque[asyncio.Handle] = deque()
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._created = 0
        self._abandoned = False

    def run_until_blocked(self) -> WorkflowStalled | None:
        """Run until every task is waiting, or until the watchdog interrupts one."""
        outer_loop = asyncio._get_running_loop()
        outer_task = asyncio.current_task(outer_loop) if outer_loop else None
        if outer_task:
            asyncio._leave_task(outer_task.get_loop(), outer_task)
        asyncio._set_running_loop(self)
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
        self._on_task_error = _ignore  # it leads back here, and would keep the run in memory

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append(handle)
        return handle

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

    def _no_clock(self, *args: Any, **options: Any) -> NoReturn:
        raise InvalidInput(
            "Workflow code cannot use asyncio's clock, which a crash would reset. "
            "Use ctx.sleep(), ctx.now(), or the timeout= of a step or a wait."
        )

    def _no_io(self, *args: Any, **options: Any) -> NoReturn:
        raise InvalidInput(
            "Workflow code cannot do I/O or use threads, because it is replayed. "
            "Move the call into a function and run that with ctx.step()."
        )

    time = call_later = call_at = _no_clock  # type: ignore[assignment]
    run_in_executor = call_soon_threadsafe = _no_io  # type: ignore[assignment]
    getaddrinfo = create_connection = sock_connect = subprocess_exec = subprocess_shell = _no_io
