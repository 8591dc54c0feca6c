"""A step: the only place where a workflow touches the world."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, suppress
from contextvars import ContextVar, copy_context
from datetime import datetime
from types import FunctionType
from typing import Any, TypeGuard

import msgspec
from msgspec import UNSET, UnsetType

from highway_engine.core import threads
from highway_engine.core.clock import Clock
from highway_engine.core.errors import (
    EngineError,
    Interrupted,
    InvalidInput,
    StepTimeout,
    conceal_secrets,
    describe,
)
from highway_engine.core.events import (
    AttemptFailed,
    LogEvent,
    StepCancelled,
    StepCompleted,
    StepStarted,
)
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.runs import RunInfo, derive_id
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.services import Services

_LONGEST_PAUSE = 100 * 365 * 86400.0


class Retry(msgspec.Struct, frozen=True):
    """How often a step is tried, and the seconds between tries. Crashes are not counted."""

    attempts: int = 3
    delay: float = 1.0
    backoff: float = 2.0
    max_delay: float = 300.0

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if not _is_amount(value):
                raise InvalidInput(f"Retry's {name} must be a number from 0 up, not {value!r}.")

    def pause_after(self, failures: int, error: BaseException) -> float | None:
        """The seconds until the next try, or None if there is none.

        An error may name its own pause, in seconds, in a `retry_after` attribute.
        """
        if failures >= self.attempts or (isinstance(error, EngineError) and not error.retryable):
            return None
        with suppress(Exception):  # any library's error may have one, of any kind
            if _is_amount(asked := getattr(error, "retry_after", None)):
                return min(asked, _LONGEST_PAUSE)
        growth: float = min(self.backoff, 1e4) ** min(failures - 1, 64)  # within a float's range
        return min(self.delay * growth, max(self.delay, self.max_delay), _LONGEST_PAUSE)


def _is_amount(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and value >= 0


class StepCall(msgspec.Struct):
    """A workflow's request to run a step."""

    id: str
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    input: Any = None
    """What the log shows as the step's input."""
    kind: str = "step"
    retry: Retry | None = None
    timeout: float | None = None
    repeatable: bool = True
    fingerprint: str | None = None
    """Tells this call from others of its name. Replay compares it with the log's."""
    is_exact: bool = False
    """Replay accepts no other input, though the step is repeatable."""
    cause: int = 0
    """A checksum of the last signal or update that the run had taken."""

    def pause_after(self, failures: int, error: BaseException) -> float | None:
        if self.retry is None or (isinstance(error, Interrupted) and not self.repeatable):
            return None
        return self.retry.pause_after(failures, error)

    def cut_off(self) -> Interrupted:
        return Interrupted(
            f"Step '{self.name}' lost its worker, so it may or may not have taken effect."
        )

    def started(
        self, attempt: int, worker: str, worker_id: int | UnsetType | None = UNSET
    ) -> LogEvent:
        started = StepStarted(
            self.id,
            name=self.name,
            kind=self.kind,
            attempt=attempt,
            worker=worker,
            worker_id=worker_id,
            repeatable=bool(self.repeatable),
            fingerprint=self.fingerprint,
            input=self.input,
        )
        try:
            return LogEvent.new(started)
        except EngineError:  # the input is only displayed, so it need not be JSON
            started.input = [f"<{type(arg).__name__}>" for arg in self.args]
            return LogEvent.new(started)

    def completed(self, output: Any) -> LogEvent:
        try:
            return LogEvent.new(StepCompleted(self.id, self.name, output))
        except EngineError as error:
            if self.repeatable:
                raise
            # To call it failed would invite the workflow, or a retry, to do it again.
            raise Interrupted(f"Step '{self.name}' ran, but its result is lost. {error}") from None

    def failed(self, attempt: int, error: BaseException, retry_at: datetime | None) -> LogEvent:
        return LogEvent.new(AttemptFailed(self.id, self.name, attempt, describe(error), retry_at))

    def cancelled(self, *, outcome_unknown: bool, interrupted: bool | None = None) -> LogEvent:
        return LogEvent.new(StepCancelled(self.id, self.name, outcome_unknown, interrupted))


class EngineContext(msgspec.Struct, frozen=True):
    """What one engine was opened with. Each of its steps has it as `current_step().engine`.

    Two of the types are in layers above this one, whose functions give the values with their types.
    """

    settings: Any = None
    """See `settings.current_settings`."""
    registry: Registry = default_registry
    clock: Clock = msgspec.field(default_factory=Clock)
    models: Any = None
    """The gateway that `llm` sends its calls through."""
    observers: "list[Callable[[StepCall, RunningStep], AbstractContextManager[object]]]" = []
    """Each is entered around every attempt. Metrics and traces add themselves here."""


class RunningStep(msgspec.Struct):
    """One attempt at a step, as `current_step()` shows it to the step's function."""

    run: RunInfo
    id: str
    attempt: int
    services: Services
    emit: Callable[[LogEvent], Awaitable[None]]
    """Add an event to the run's log and wait until it is committed."""
    engine: EngineContext
    began_in: str | None = None
    """The run that made the first attempt, if this run is a retry or a fork of it."""
    threads: set[Future[Any]] = set()
    """Its calls in threads that have not returned."""
    is_stopping: bool = False
    """Its caller was cancelled, and waits for it to end."""

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt and every worker, and different for every other step."""
        return derive_id(self.began_in or self.run.id, self.id)


def attempt_over() -> Interrupted:
    return Interrupted("This attempt is over, so it can add nothing to the log.")


_running: ContextVar[RunningStep] = ContextVar("running_step")


def current_step() -> RunningStep:
    step = _running.get(None)
    if step is None:
        raise InvalidInput("current_step() works only inside a function that ctx.step() runs.")
    return step


def find_step() -> RunningStep | None:
    """The current step, for code that may also be called outside one."""
    return _running.get(None)


def current_tenant() -> str:
    """Whose step this is. All code outside a step counts as one tenant."""
    step = _running.get(None)
    return step.run.tenant_id if step else ""


async def attempt_step(call: StepCall, step: RunningStep) -> Any:
    """Run a step's function once, in a task of its own, within its time-out."""
    _running.set(step)
    threads.of_step.set(step.threads)
    try:
        if not step.engine.observers:
            return await _in_time(call)
        with ExitStack() as stack:
            for observe in step.engine.observers:
                stack.enter_context(observe(call, step))
            return await _in_time(call)
    except BaseException as error:
        conceal_secrets(error, step.run.tenant_id)
        if step.run.definition_id is None and not isinstance(error, asyncio.CancelledError):
            # Python code may have been handed one by a step that another process ran.
            with suppress(Exception):
                await step.services.remember_secrets()
        raise
    finally:
        if step.threads:
            threads.pool.leave_behind(step.threads, step.id, step.run.id)


def _in_time(call: StepCall) -> Awaitable[Any]:
    if call.timeout is None:
        return invoke(call.function, *call.args)
    return _within(call, call.timeout)


async def _within(call: StepCall, seconds: float) -> Any:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await invoke(call.function, *call.args)
    except TimeoutError:
        if not limit.expired():
            raise
        raise overrun(f"Step '{call.name}'", seconds, call.repeatable) from None


def overrun(what: str, seconds: float, repeatable: bool) -> EngineError:
    late = f"{what} took longer than {seconds:g} s"
    if repeatable:
        return StepTimeout(f"{late}.")
    return Interrupted(f"{late}, so it may or may not have taken effect.")


def invoke(function: Callable[..., Any], *args: Any) -> Awaitable[Any]:
    """Call a plain function in a thread, and an async one here."""
    outcome: Awaitable[Any] = function(*args) if _is_async(function) else _in_thread(function, args)
    return outcome


def _is_async(function: Callable[..., Any]) -> bool:
    if type(function) is FunctionType:  # the usual case, in a tenth of the time
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(function)


async def _in_thread(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    step = _running.get(None)
    async with keyed_semaphore("thread", current_tenant(), at_once=threads.THREADS_PER_TENANT):
        thread = threads.pool.submit(copy_context().run, function, *args)
        try:
            result = await asyncio.wrap_future(thread)
        except asyncio.CancelledError:
            if not (step and step.is_stopping) or thread.cancel():
                raise
            result = await asyncio.wrap_future(thread)  # it goes on, so hear its result
            if inspect.iscoroutine(result):
                result.close()
                raise
    return await result if inspect.isawaitable(result) else result
