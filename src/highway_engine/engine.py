"""`Engine`: a store and a runtime, with the settings, registry, models and clock they use."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from typing import Self

from highway_engine.agents.descriptions import describe_workflows
from highway_engine.agents.sub_agent import register_sub_agent
from highway_engine.core.background import running
from highway_engine.core.clock import Clock
from highway_engine.core.dependencies import WorkerDeps
from highway_engine.core.errors import EngineError, InvalidInput, Unavailable
from highway_engine.core.flow import EVERY_QUEUE
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.runtime import Runtime
from highway_engine.core.steps import EngineContext
from highway_engine.llm import Model
from highway_engine.models import open_gateway
from highway_engine.runtimes.native.runtime import NativeRuntime
from highway_engine.runtimes.shared import threads
from highway_engine.runtimes.shared.capacity import Capacity
from highway_engine.settings import Settings
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.location import database_of
from highway_engine.store.runs.admission import check_queue
from highway_engine.store.runs.parking import how_to_serve
from highway_engine.store.store import Store
from highway_engine.webhooks.sender import WebhookSender

logger = logging.getLogger(__name__)

STRANDED_SECONDS = 2
SCHEDULE_SECONDS = 0.5
RETENTION_SECONDS = 60
FILE_SWEEP_SECONDS = 10


class Engine:
    def __init__(self, store: Store, context: EngineContext) -> None:
        self.store = store
        self.context = context
        self.registry = context.registry
        settings: Settings = context.settings
        self.settings = settings
        self.hanging_threads = threads.pool.hanging
        """Those that have outlived their steps. All engines of a process share one pool."""
        capacity = Capacity(
            settings.busy_runs,
            settings.idle_runs,
            settings.idle_bytes,
            drain_seconds=settings.drain_seconds,
        )
        self.runtime: Runtime = (
            _temporal_runtime(store, context, capacity)
            if settings.temporal_address
            else NativeRuntime(store, context, capacity)
        )

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        settings: Settings,
        registry: Registry = default_registry,
        *,
        model: Model | None = None,
        clock: Clock | None = None,
        deps: object = None,
    ) -> AsyncIterator[Self]:
        """Connect to the database, and migrate it. No run is executed until `working()`.

        `model`, if given, answers in place of whichever model a call names, and `deps` replace
        what the `@dependencies` function would open.
        """
        for warning in settings.warnings:
            logger.warning("%s", warning)
        register_sub_agent(registry)
        clock, workflows = clock or Clock(), describe_workflows(registry)
        with database_of(settings) as url, open_gateway(settings, model) as models:
            async with Store.open(
                url, settings.encryption_key, clock, settings.grants, settings.files
            ) as store:
                announce = partial(
                    store.definitions.announce_python_workflows, workflows, registry.flows
                )
                await retry_unavailable(announce)
                store.failover.startup_writes.append(announce)
                if any(held := await retry_unavailable(store.holds.count)):
                    logger.warning("This database was restored. %s", held.advice)
                yield cls(
                    store, EngineContext(settings, registry, clock, models, deps=WorkerDeps(deps))
                )

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Execute runs and do the background work until the block ends."""
        for queue in set(self.settings.queues) - {EVERY_QUEUE}:
            check_queue(self.runtime.name, queue)
        loops = self._fire_schedules, self._apply_retention, self._sweep_files, self._park_stranded
        housekeeping = self.store.indexer.run, self.store.compactor.run, self.store.steps.run
        webhooks = WebhookSender(self.store, self.settings.tools.allowed_hosts)
        async with (
            self.context.deps.opened(self.registry),
            self.runtime.worker(),
            running(*loops, webhooks.run, self.store.gates.run, *housekeeping),
        ):
            yield

    async def _fire_schedules(self) -> None:
        while True:
            with suppress(Unavailable):
                await self.store.schedules.fire_due(self.runtime)
            await asyncio.sleep(SCHEDULE_SECONDS)

    async def _park_stranded(self) -> None:
        """A run stays on its runtime, so changing HWE_TEMPORAL_ADDRESS may leave it no worker."""
        parking, own = self.store.parking, self.runtime.name
        await asyncio.sleep(STRANDED_SECONDS)
        for runtime, count in (await retry_unavailable(parking.count_stranded, own)).items():
            advice = f"{how_to_serve(runtime)} until they have ended."
            logger.warning("%d runs on the %s runtime have no worker. %s", count, runtime, advice)
        while True:
            with suppress(Unavailable):
                await parking.park_stranded(own)
            await asyncio.sleep(STRANDED_SECONDS)

    async def _apply_retention(self) -> None:
        while days := self.settings.retention_days:
            with suppress(Unavailable):
                await self.store.deletion.delete_older_than(timedelta(days=days))
            await asyncio.sleep(min(RETENTION_SECONDS, days * 86400))

    async def _sweep_files(self) -> None:
        while True:
            await asyncio.sleep(FILE_SWEEP_SECONDS)
            with suppress(EngineError):  # the database or S3 is down
                await self.store.files.sweep()


def _temporal_runtime(store: Store, context: EngineContext, capacity: Capacity) -> Runtime:
    if not find_spec("temporalio"):
        raise InvalidInput(
            "HWE_TEMPORAL_ADDRESS is set, but Temporal's SDK is not installed. "
            "Run `pip install 'highway-engine[temporal]'`."
        )
    from highway_engine.runtimes.temporal.cluster import Cluster, tls_from_files
    from highway_engine.runtimes.temporal.runtime import TemporalRuntime

    settings: Settings = context.settings
    files = settings.temporal_tls_ca, settings.temporal_tls_cert, settings.temporal_tls_key
    cluster = Cluster(
        settings.temporal_address or "",
        settings.temporal_namespace,
        settings.temporal_api_key,
        tls_from_files(*files) or settings.temporal_tls,
        settings.temporal_heartbeat_timeout,
    )
    return TemporalRuntime(store, context, cluster, capacity)
