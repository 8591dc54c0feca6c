"""The store, a runtime and the programs that it runs, put together for one process."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from typing import Self
from uuid import UUID, uuid4, uuid5

from async_lru import alru_cache

from highway_engine.agents.sub_agent import register_sub_agent
from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, EngineError, InvalidInput, Unavailable
from highway_engine.core.registry import Registry, default_registry
from highway_engine.core.runs import RunInfo, derive_id
from highway_engine.core.runtime import Runtime
from highway_engine.core.steps import EngineContext
from highway_engine.core.tasks import running
from highway_engine.core.values import JsonObject
from highway_engine.core.workflows import Program, as_program
from highway_engine.definitions import compile_for
from highway_engine.llm import Model
from highway_engine.models import open_gateway
from highway_engine.runtimes.native.runtime import NativeRuntime
from highway_engine.runtimes.shared.capacity import Capacity
from highway_engine.schemas.schedules import Schedule
from highway_engine.settings import Settings
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.location import database_of
from highway_engine.store.runs.parking import how_to_serve
from highway_engine.store.runs.queries import Run, key_reused
from highway_engine.store.store import Store
from highway_engine.store.tenants.definitions import Target
from highway_engine.webhooks.sender import WebhookSender

logger = logging.getLogger(__name__)

STRANDED_SECONDS = 2
SCHEDULE_SECONDS = 0.5
RETENTION_SECONDS = 60

_KEYED_RUNS = UUID("6c1f0a52-1d0b-4b56-9a53-2f3c5f6f8d11")


def run_id_for(tenant_id: str, key: str | None) -> str:
    """A key names its run, so that the primary key is all that deduplication needs."""
    return str(uuid5(uuid5(_KEYED_RUNS, tenant_id), key) if key else uuid4())


class Engine:
    def __init__(self, store: Store, context: EngineContext) -> None:
        self.store = store
        self.context = context
        self.registry = context.registry
        self.settings: Settings = context.settings
        settings = self.settings
        self._compiled = alru_cache(maxsize=256)(self._compile)
        capacity = Capacity(
            settings.busy_runs,
            settings.idle_runs,
            settings.idle_bytes,
            drain_seconds=settings.drain_seconds,
        )
        self.runtime: Runtime = (
            _temporal_runtime(store, context, capacity)
            if settings.temporal_address
            else NativeRuntime(store, context, self.load_program, capacity)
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
    ) -> AsyncIterator[Self]:
        """`model`, if given, answers in place of whichever model a call names."""
        register_sub_agent(registry)
        for warning in settings.warnings:
            logger.warning("%s", warning)
        with database_of(settings) as url, open_gateway(settings, model) as models:
            context = EngineContext(settings, registry, clock or Clock(), models)
            async with Store.open(
                url, settings.encryption_key, context.clock, settings.grants
            ) as store:
                announce = partial(
                    store.definitions.announce_python_workflows, list(registry.workflows)
                )
                await retry_unavailable(announce)
                store.failover.rewrites.append(announce)
                if any(held := await retry_unavailable(store.holds.count)):
                    logger.warning("This database was restored. %s", held.advice)
                yield cls(store, context)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Be a worker until the block ends."""
        chores = self._fire_schedules, self._apply_retention, self._report_stranded
        webhooks = WebhookSender(self.store, self.settings.tools.allowed_hosts)
        async with self.runtime.worker(), running(*chores, webhooks.run):
            yield

    async def start(self, tenant_id: str, target: Target, inputs: JsonObject, run_id: str) -> Run:
        """Start a run. Asking again with the same id gives the same run."""
        await self.runtime.check()
        info = RunInfo(run_id, tenant_id, target.name, target.definition_id)
        run = await self.store.control.start(info, inputs, self.runtime.name)
        if (run.info.workflow_name, run.inputs) != (target.name, inputs):
            raise key_reused(run_id)
        return run

    async def load_program(self, run: RunInfo) -> Program:
        if run.definition_id is None:
            return as_program(self.registry.workflows[run.workflow_name])
        return await self._compiled(run.tenant_id, run.definition_id)

    async def _compile(self, tenant_id: str, definition_id: str) -> Program:
        stored = await self.store.definitions.get(tenant_id, definition_id)
        document = stored.definition_json or {}
        return (await compile_for(tenant_id, document, self.registry, is_stored=True)).run

    async def _fire_schedules(self) -> None:
        while True:
            with suppress(Unavailable):
                while due := await self.store.schedules.due():
                    for schedule in due:
                        await self._fire(schedule)
            await asyncio.sleep(SCHEDULE_SECONDS)

    async def _fire(self, schedule: Schedule) -> None:
        """The time names the run, so any number of workers start it once."""
        tenant_id, limit = schedule.tenant_id, schedule.max_active_runs
        run_id = derive_id(schedule.schedule_id, schedule.next_run_at.isoformat())
        error = None
        try:
            if limit and await self.store.schedules.active_runs(schedule) >= limit:
                raise Conflict("A time was skipped, as earlier runs were still going.")
            name = schedule.definition_id or schedule.workflow_name
            target = await self.store.definitions.resolve(tenant_id, name)
            await self.start(tenant_id, target, schedule.inputs, run_id)
        except Unavailable:
            raise
        except EngineError as refusal:
            error = str(refusal)
        await self.store.schedules.advance(schedule, run_id, error)

    async def _report_stranded(self) -> None:
        """A run stays on its runtime, so a change of the setting may leave it with no worker."""
        parking, own = self.store.parking, self.runtime.name
        await asyncio.sleep(STRANDED_SECONDS)
        for runtime, count in (await retry_unavailable(parking.unserved, own)).items():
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
    )
    return TemporalRuntime(store, context, cluster, capacity)
