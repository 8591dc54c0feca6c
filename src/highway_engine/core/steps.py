"""A step: the only place where a workflow touches the world."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any

import msgspec

from highway_engine.core.errors import EngineError, Interrupted, InvalidInput, StepTimeout
from highway_engine.core.events import Entry
from highway_engine.core.runs import RunInfo
from highway_engine.core.services import Services


class Retry(msgspec.Struct, frozen=True):
    """How often a step is tried, and the seconds between tries. Crashes are not counted."""

    attempts: int = 3
    delay: float = 1.0
    backoff: float = 2.0
    max_delay: float = 300.0

    def pause_after(self, failures: int, error: BaseException) -> float | None:
        """The seconds until the next try, or None if there is none.

        An error may name its own pause in a `retry_after` attribute.
        """
        if failures >= self.attempts or (isinstance(error, EngineError) and not error.retryable):
            return None
        asked: float | None = getattr(error, "retry_after", None)
        if asked is not None:
            return asked
        growth: float = self.backoff ** min(failures - 1, 64)
        return min(self.delay * growth, max(self.delay, self.max_delay))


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

    def pause_after(self, failures: int, error: BaseException) -> float | None:
        if self.retry is None or (isinstance(error, Interrupted) and not self.repeatable):
            return None
        return self.retry.pause_after(failures, error)


class RunningStep(msgspec.Struct):
    """One attempt at a step, as `current_step()` shows it to the step's function."""

    run: RunInfo
    id: str
    attempt: int
    services: Services
    emit: Callable[[Entry], Awaitable[None]]
    """Add an entry to the run's log and wait until it is committed."""

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt and every worker, and different for every other step."""
        return self.run.derive_id(self.id)


_running: ContextVar[RunningStep] = ContextVar("running_step")
_threads = ThreadPoolExecutor(max_workers=1000, thread_name_prefix="step")


def current_step() -> RunningStep:
    step = _running.get(None)
    if step is None:
        raise InvalidInput("current_step() works only inside a function that ctx.step() runs.")
    return step


async def attempt_step(call: StepCall, step: RunningStep) -> Any:
    """Run a step's function once, in a task of its own, within its time-out."""
    _running.set(step)
    if call.timeout is None:
        return await _invoke(call)
    try:
        async with asyncio.timeout(call.timeout) as limit:
            return await _invoke(call)
    except TimeoutError:
        if not limit.expired():
            raise
        overrun = f"Step '{call.name}' took longer than {call.timeout:g} s"
        if call.repeatable:
            raise StepTimeout(f"{overrun}.") from None
        raise Interrupted(f"{overrun}, so it may or may not have taken effect.") from None


async def _invoke(call: StepCall) -> Any:
    if inspect.iscoroutinefunction(call.function):
        return await call.function(*call.args)
    result = await asyncio.get_running_loop().run_in_executor(
        _threads, copy_context().run, call.function, *call.args
    )
    return await result if inspect.isawaitable(result) else result
