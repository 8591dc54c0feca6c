"""A step: the only place where a workflow may do I/O."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from contextvars import Context, ContextVar
from datetime import datetime
from typing import Any, TypeGuard

import msgspec
from msgspec import UNSET, UnsetType

from highway_engine.core import events
from highway_engine.core.clock import Clock
from highway_engine.core.codecs import refuse_masked, result_codec
from highway_engine.core.dependencies import WorkerDeps
from highway_engine.core.errors import EngineError, Interrupted, InvalidInput, StepTimeout, describe
from highway_engine.core.events import LogEvent
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.runs import RunInfo, derive_id
from highway_engine.core.services import Services
from highway_engine.core.step_limits import StepLimits
from highway_engine.core.values import Json

_MAX_RETRY_DELAY = 100 * 365 * 86400.0


class Retry(msgspec.Struct, frozen=True):
    """How many attempts a step gets, and the seconds between them. Crashes are not counted."""

    attempts: int = 3
    delay: float = 1.0
    backoff: float = 2.0
    max_delay: float = 300.0
    waits_out_outages: bool = False
    """While a model is unavailable, its error sets the pauses, however many attempts that takes."""

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if not _is_non_negative(value):
                raise InvalidInput(f"Retry's {name} must be a number from 0 up, not {value!r}.")

    def pause_after(self, failures: int, error: BaseException) -> float | None:
        """The seconds until the next attempt, or None if there is none.

        An error may ask for its own delay, in seconds, in a `retry_after` attribute.
        """
        if self.waits_out_outages and hasattr(error, "outage_pause"):
            pause: float | None = error.outage_pause
            return pause
        if failures >= self.attempts or (isinstance(error, EngineError) and not error.retryable):
            return None
        with suppress(Exception):  # any library's error may have one, of any kind
            if _is_non_negative(asked := getattr(error, "retry_after", None)):
                return min(asked, _MAX_RETRY_DELAY)
        growth: float = min(self.backoff, 1e4) ** min(failures - 1, 64)  # within a float's range
        return min(self.delay * growth, max(self.delay, self.max_delay), _MAX_RETRY_DELAY)


def _is_non_negative(value: object) -> TypeGuard[float]:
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
    """Distinguishes this call from others of the same name. Replay compares it with the log's."""
    is_exact: bool = False
    """Replay refuses a changed input, even if the step is repeatable."""
    cause: int = 0
    """A checksum of the last signal or update that the run had taken."""
    context: Context | None = None
    """The caller's context variables, which the function sees too."""
    result_type: Any = ...
    """In place of the function's annotation."""
    limits: StepLimits | None = None
    short: bool = False
    """It is expected to end well within a second."""

    def queued(self) -> LogEvent:
        assert self.limits
        buckets = self.limits.concurrency, self.limits.rate
        concurrency, rate = (bucket.limit if bucket else None for bucket in buckets)
        return LogEvent.new(events.StepQueued(self.id, self.name, concurrency, rate))

    def cut_off(self) -> Interrupted:
        return Interrupted(
            f"Step '{self.name}' lost its worker, so it may or may not have taken effect."
        )

    def started(
        self, attempt: int, worker: str, worker_id: int | UnsetType | None = UNSET
    ) -> LogEvent:
        started = events.StepStarted(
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

    def returned(self, result: Any) -> LogEvent:
        """The event for what the function has returned, if the workflow would get that back."""
        try:
            codec = result_codec(self.function, self.result_type)
            event = self.completed(codec.dump(result) if codec else result)
            if codec is None:
                refuse_masked(result, event.data)
        except Exception as error:  # a model's serializer or validator may raise anything
            if self.repeatable:
                raise
            # Reported as a failure, it might be done again by the workflow or by a retry.
            raise Interrupted(f"Step '{self.name}' ran, but its result is lost. {error}") from None
        return event

    def completed(self, output: Json) -> LogEvent:
        return LogEvent.new(events.StepCompleted(self.id, self.name, output))

    def failed(self, attempt: int, error: BaseException, retry_at: datetime | None) -> LogEvent:
        return LogEvent.new(
            events.AttemptFailed(self.id, self.name, attempt, describe(error), retry_at)
        )

    def cancelled(self, *, outcome_unknown: bool, interrupted: bool | None = None) -> LogEvent:
        return LogEvent.new(events.StepCancelled(self.id, self.name, outcome_unknown, interrupted))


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
    deps: WorkerDeps = msgspec.field(default_factory=WorkerDeps)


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
    loop: asyncio.AbstractEventLoop = msgspec.field(default_factory=asyncio.get_running_loop)
    """The worker's, on which `services` and `emit` must be called."""

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt and every worker, and different for every other step."""
        return derive_id(self.began_in or self.run.id, self.id)

    @property
    def deps(self) -> Any:
        """What the `@dependencies` function has opened in this worker."""
        return self.engine.deps.value

    def invoke(self, function: Callable[..., Any], *args: Any) -> Awaitable[Any]:
        """Call an async function here, or a plain one in a thread. The runtime implements this."""
        raise NotImplementedError


def attempt_over() -> Interrupted:
    return Interrupted("This attempt has ended, so it cannot write to the log.")


running_step: ContextVar[RunningStep] = ContextVar("running_step")


def current_step() -> RunningStep:
    step = running_step.get(None)
    if step is None:
        raise InvalidInput("current_step() works only inside a function that ctx.step() runs.")
    return step


def find_step() -> RunningStep | None:
    """The current step, for code that may also be called outside one."""
    return running_step.get(None)


def current_tenant() -> str:
    """Whose step this is. All code outside a step counts as one tenant."""
    step = running_step.get(None)
    return step.run.tenant_id if step else ""


def timeout_error(what: str, seconds: float, repeatable: bool) -> EngineError:
    late = f"{what} took longer than {seconds:g} s"
    if repeatable:
        return StepTimeout(f"{late}.")
    return Interrupted(f"{late}, so it may or may not have taken effect.")
