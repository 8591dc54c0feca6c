"""The whole engine inside a test process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from tempfile import TemporaryDirectory
from typing import Self

from anyio.from_thread import start_blocking_portal

from highway_engine.api.ports import HOST, listen
from highway_engine.api.routing import PREFIX
from highway_engine.api.server import serving
from highway_engine.client import Client
from highway_engine.core.errors import Conflict
from highway_engine.core.flow import EVERY_QUEUE
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.runs import Status
from highway_engine.core.values import Json
from highway_engine.engine import Engine
from highway_engine.llm import Model
from highway_engine.runtimes.shared.worker_loop import WorkerLoop
from highway_engine.settings import FileSettings, Settings
from highway_engine.settings.parsing import variable_names
from highway_engine.testing.clock import SkippingClock

_TENANT = "test"
# A deployment's own variables, such as its database and limits, are not even checked.
_DEPLOYMENT_VARIABLES = variable_names(Settings, FileSettings) - {
    "HWE_PYTHON_TENANTS",
    "HWE_MAX_FILE_BYTES",
}


class LocalEngine:
    """PostgreSQL in a temporary folder, the API, and a worker for the workflows imported so far.

    with LocalEngine() as engine:
        run_id = engine.client.submit("remind", {"days": 3})["workflow_run_id"]
        assert engine.result(run_id) == "reminded"  # at once, not in three days
    """

    client: Client
    token: str
    """With `client.url`, all that another program needs to reach this engine."""

    def __init__(
        self,
        settings: Settings | None = None,
        registry: Registry = default_registry,
        *,
        model: Model | None = None,
        deps: object = None,
    ) -> None:
        """Without `settings`, it reads those of models, tools and tenants from the environment.

        Whatever they say, it uses its own database and the native runtime: a clock that skips
        would fire the timers of real runs. `model` answers in place of whichever one a call names.
        `deps` are given to tools, and the `@dependencies` function is then not called.
        """
        self._settings = settings
        self._registry = registry
        self._model = model
        self._deps = deps

    def __enter__(self) -> Self:
        self._clock = SkippingClock()
        with ExitStack() as stack:
            folder = stack.enter_context(TemporaryDirectory(prefix="hwe-test-"))
            self._portal = stack.enter_context(
                start_blocking_portal(backend_options={"loop_factory": WorkerLoop})
            )
            url, self.token = stack.enter_context(
                self._portal.wrap_async_context_manager(self._running(folder))
            )
            self.client = stack.enter_context(Client(url, self.token))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def skip(self, duration: float | timedelta) -> None:
        """Let time pass. Timers fire in order, and what they start finishes, before it returns."""
        if not isinstance(duration, timedelta):
            duration = timedelta(seconds=duration)
        self._portal.call(self._skip_to, self._clock.now() + duration)

    def result(self, run_id: str) -> Json:
        """Skip time until the run ends, then give its output or raise its error."""
        self._portal.call(self._skip_to_end, run_id)
        return self.client.result(run_id)

    @asynccontextmanager
    async def _running(self, folder: str) -> AsyncIterator[tuple[str, str]]:
        settings = replace(
            self._settings or Settings.from_environment(ignore=_DEPLOYMENT_VARIABLES),
            database_url=None,
            data_dir=folder,
            temporal_address=None,
            drain_seconds=0,
            queues=(EVERY_QUEUE,),
        )
        with listen(0) as listener:
            url = f"http://{HOST}:{listener.getsockname()[1]}{PREFIX}"
            async with (
                Engine.open(
                    settings, self._registry, model=self._model, clock=self._clock, deps=self._deps
                ) as engine,
                serving(engine, listener),
                engine.working(),
            ):
                self._store = engine.store
                expires_at = self._clock.steady.now() + timedelta(days=1)
                token, _ = await engine.store.tokens.issue(_TENANT, "test@localhost", expires_at)
                yield url, token

    async def _skip_to(self, target: datetime) -> None:
        while (timer := await self._next_timer()) and timer <= target:
            self._clock.skip_to(timer)
        self._clock.skip_to(target)

    async def _skip_to_end(self, run_id: str) -> None:
        while True:
            timer = await self._next_timer()
            run = await self._store.runs.describe(_TENANT, run_id)
            if run.has_ended:
                return
            if timer is None or run.status in (Status.PAUSED, Status.PARKED):
                cause = run.error["message"] if run.error else f"at '{run.current_step}'"
                raise Conflict(f"No timer will end the run. It is {run.status}: {cause}")
            self._clock.skip_to(timer)

    async def _next_timer(self) -> datetime | None:
        """Wait until no run has anything to do, then give the time of the next timer."""
        while (due_at := await self._store.claims.next_due()) and due_at <= self._clock.now():
            await asyncio.sleep(0.002)
        return due_at
