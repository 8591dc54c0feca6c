"""Runs or stops one attempt at a step: within its timeout, and in a thread if it is not async."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from contextvars import copy_context
from types import FunctionType
from typing import Any

from highway_engine.core.errors import conceal_secrets
from highway_engine.core.events import LogEvent
from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.steps import RunningStep, StepCall, running_step, timeout_error
from highway_engine.core.workflows import running_workflow
from highway_engine.runtimes.shared import threads

STOP_SECONDS = 20
"""After this a cancelled step that has not ended is abandoned, and its outcome is unknown."""


class StepAttempt(RunningStep):
    """A running step, with what a runtime needs in order to stop it."""

    threads: set[Future[Any]] = set()  # noqa: RUF012
    """Its calls in threads that have not returned."""
    is_stopping: bool = False
    """Its caller was cancelled, and waits for it to end."""

    def invoke(self, function: Callable[..., Any], *args: Any) -> Awaitable[Any]:
        result: Awaitable[Any] = (
            function(*args) if _is_async(function) else _in_thread(self, function, args)
        )
        return result


async def attempt_step(call: StepCall, step: StepAttempt) -> Any:
    """Call the step's function. Await this in a task of its own, as it sets context variables."""
    for variable, value in (call.context or {}).items():
        if variable is not running_workflow:
            variable.set(value)
    running_step.set(step)
    threads.of_step.set(step.threads)
    try:
        if not step.engine.observers:
            return await _call(call, step)
        with ExitStack() as stack:
            for observe in step.engine.observers:
                stack.enter_context(observe(call, step))
            return await _call(call, step)
    except BaseException as error:
        conceal_secrets(error, step.run.tenant_id)
        if step.run.definition_id is None and not isinstance(error, asyncio.CancelledError):
            # Python code may have been given a secret by a step that ran in another process.
            with suppress(Exception):
                await step.services.remember_secrets()
        raise
    finally:
        if step.threads:
            threads.pool.leave_behind(step.threads, step.id, step.run.id)


async def stop_attempt(
    call: StepCall, step: StepAttempt, attempt: asyncio.Task[LogEvent | BaseException]
) -> LogEvent:
    """Cancel an attempt, and return the step's last event once it and its threads have ended."""
    step.is_stopping, is_in_thread = True, bool(step.threads)
    attempt.cancel()
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_SECONDS):
            await asyncio.wait([attempt])
            while step.threads:
                await asyncio.sleep(0.01)
    if attempt.cancel() or step.threads:
        return call.cancelled(outcome_unknown=True)
    if attempt.cancelled():  # before it began
        return call.cancelled(outcome_unknown=False)
    result = attempt.result()
    if isinstance(result, asyncio.CancelledError):  # a request that it had sent may yet arrive
        return call.cancelled(outcome_unknown=not call.repeatable, interrupted=not is_in_thread)
    return result if isinstance(result, LogEvent) else call.failed(step.attempt, result, None)


def _call(call: StepCall, step: StepAttempt) -> Awaitable[Any]:
    if call.timeout is None:
        return step.invoke(call.function, *call.args)
    return _call_with_timeout(call, step, call.timeout)


async def _call_with_timeout(call: StepCall, step: StepAttempt, seconds: float) -> Any:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await step.invoke(call.function, *call.args)
    except TimeoutError:
        if not limit.expired():
            raise
        raise timeout_error(f"Step '{call.name}'", seconds, call.repeatable) from None


def _is_async(function: Callable[..., Any]) -> bool:
    if type(function) is FunctionType:  # the usual case, in a tenth of the time
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(function)


async def _in_thread(step: StepAttempt, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    async with keyed_semaphore("thread", step.run.tenant_id, at_once=threads.THREADS_PER_TENANT):
        thread = threads.pool.submit(copy_context().run, function, *args)
        try:
            result = await asyncio.wrap_future(thread)
        except asyncio.CancelledError:
            if not step.is_stopping or thread.cancel():
                raise
            result = await asyncio.wrap_future(thread)  # it cannot be stopped, so use its result
            if inspect.iscoroutine(result):
                result.close()
                raise
    return await result if inspect.isawaitable(result) else result
