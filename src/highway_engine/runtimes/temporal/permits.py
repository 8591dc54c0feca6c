"""On Temporal, a step that has a limit waits for its permit in its activity, before it starts."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from highway_engine.core.semaphores import keyed_semaphore
from highway_engine.core.step_limits import StepLimits
from highway_engine.store.coordination.permits import Answer, Permits

ASK_AGAIN_SECONDS = 30
"""In case another try of the activity has taken the step out of the queue."""


class WorkerPermits:
    def __init__(self, permits: Permits) -> None:
        self._permits = permits
        self._waiting: dict[tuple[str, str], asyncio.Event] = {}
        permits.on_called = self._on_called

    async def acquire(
        self,
        run_id: str,
        step_id: str,
        limits: StepLimits,
        until_needless: Callable[[], Awaitable[None]],
    ) -> None:
        """Wait for the permit, or for `until_needless`, which is called only if there is a wait.

        In either case the caller releases the step.
        """
        is_queued = asyncio.Event()

        async def watch() -> None:
            await is_queued.wait()
            await until_needless()

        async with keyed_semaphore("permit", run_id, step_id):  # two tries may share a worker
            waits = [
                asyncio.create_task(self._wait(run_id, step_id, limits, is_queued)),
                asyncio.create_task(watch()),
                asyncio.create_task(activity.wait_for_worker_shutdown()),
            ]
            try:
                done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for wait in waits:
                    wait.cancel()
                await asyncio.wait(waits)
        for wait in done:
            wait.result()
        if activity.is_worker_shutdown():
            raise ApplicationError(
                "This worker is stopping. The step has not begun.",
                category=ApplicationErrorCategory.BENIGN,
            )

    async def _wait(
        self, run_id: str, step_id: str, limits: StepLimits, is_queued: asyncio.Event
    ) -> None:
        called = self._waiting[run_id, step_id] = asyncio.Event()
        try:
            while not await self._is_granted(run_id, step_id, limits):
                is_queued.set()
                with suppress(TimeoutError):
                    async with asyncio.timeout(ASK_AGAIN_SECONDS):
                        await called.wait()
                called.clear()
        finally:
            del self._waiting[run_id, step_id]

    async def _is_granted(self, run_id: str, step_id: str, limits: StepLimits) -> bool:
        answers: asyncio.Queue[Answer] = asyncio.Queue()
        self._permits.ask(run_id, step_id, limits, answers.put_nowait)
        return await answers.get() == "granted"

    def _on_called(self, run_id: str, step_id: str) -> None:
        if called := self._waiting.get((run_id, step_id)):
            called.set()
