"""The Temporal runtime behind `core.runtime.Runtime`."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from async_lru import alru_cache
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.service import RPCError
from temporalio.worker import Worker

from highway_engine.core.background import running
from highway_engine.core.errors import EngineError, Unavailable
from highway_engine.core.runs import is_uuid
from highway_engine.core.steps import EngineContext
from highway_engine.runtimes.shared.cache import RunCache
from highway_engine.runtimes.shared.capacity import Capacity
from highway_engine.runtimes.shared.heartbeat import Heartbeat
from highway_engine.runtimes.temporal import wire
from highway_engine.runtimes.temporal.activities import Activities
from highway_engine.runtimes.temporal.attempt_runner import AttemptRunner
from highway_engine.runtimes.temporal.cluster import ANSWER_SECONDS, Cluster
from highway_engine.runtimes.temporal.codec import StoreCodec
from highway_engine.runtimes.temporal.entity import Entity, UseHeartbeatTimeout, UseRegistry
from highway_engine.runtimes.temporal.erasure import erase_histories
from highway_engine.runtimes.temporal.relay import Relay
from highway_engine.runtimes.temporal.runner import ObservingRunner, with_step_named
from highway_engine.runtimes.temporal.step_slots import StepSlots
from highway_engine.runtimes.temporal.unlogged import has_unlogged
from highway_engine.store.database.pool import retry_unavailable
from highway_engine.store.store import Store

logger = logging.getLogger(__name__)

CHECK_SECONDS = 1
TRIM_SECONDS = 0.25
MAX_WORKFLOW_TASKS = 100


def data_converter(store: Store) -> DataConverter:
    """The converter that a Client, Worker or Replayer needs in order to read our payloads."""
    return DataConverter(wire.Converter, StoreCodec(store))


class TemporalRuntime:
    name = wire.RUNTIME
    can_fork = False

    def __init__(
        self, store: Store, engine: EngineContext, cluster: Cluster, capacity: Capacity
    ) -> None:
        self._store = store
        self._engine = engine
        self._cluster = cluster
        self._capacity = capacity
        self._client = alru_cache(maxsize=1)(self._connect)
        self._healthy_client = alru_cache(maxsize=1, ttl=CHECK_SECONDS)(self._probe)
        self._drained_at = 0.0
        self._stuck: asyncio.Queue[tuple[str, EngineError]] = asyncio.Queue()

    async def check(self) -> None:
        await self._healthy_client()

    async def has_unlogged(self, run_id: str, signals: Collection[str]) -> bool:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                client = await self._healthy_client()
                return await has_unlogged(client.get_workflow_handle(run_id), signals)
        except (Unavailable, RPCError, TimeoutError):  # then only the log can be consulted
            return False

    @asynccontextmanager
    async def worker(self) -> AsyncIterator[None]:
        # This worker owns no runs. Its heartbeat tells the others that its attempts are alive.
        def on_registered(worker_id: int) -> None:
            runner.worker_id = self._store.permits.worker_id = worker_id

        async def work() -> None:
            await self._work(runner)

        heartbeat = Heartbeat(self._store, self.name, on_registered)
        runner = AttemptRunner(self._store, self._engine, heartbeat.name)
        async with heartbeat.beating(), running(self._store.permits.run):
            try:
                async with running(work, self._park_stuck):
                    try:
                        yield
                    finally:
                        self._drained_at = time.monotonic() + self._capacity.drain_seconds
            finally:
                runner.cancel_all()

    async def _work(self, runner: AttemptRunner) -> None:
        client = await self._wait_for_cluster()
        task_queue = (
            f"highway-engine-{(await retry_unavailable(self._store.outbox.installation_id))[:8]}"
        )

        def evict(run_id: str) -> None:
            worker._bridge_worker.request_workflow_eviction(run_id)  # the SDK has no public way

        cache = RunCache(self._capacity.idle_runs, self._capacity.idle_bytes, evict)

        async def trim_cache() -> None:
            while True:
                await asyncio.sleep(TRIM_SECONDS)
                cache.trim()

        async def erase() -> None:
            await erase_histories(self._store, client)

        slots = StepSlots(self._capacity)
        worker = Worker(
            client,
            task_queue=task_queue,
            identity=runner.worker,
            workflows=[Entity],
            interceptors=[
                UseRegistry(self._engine.registry),
                UseHeartbeatTimeout(self._cluster.heartbeat_timeout),
            ],
            activities=Activities(self._store, runner, slots).all(),
            unsandboxed_workflow_runner=ObservingRunner(cache, self._note_stuck),
            # This runs workflow code on the event loop, as the native runtime does. In threads,
            # the SDK would take any two seconds without a processor for a deadlock.
            debug_mode=True,
            # `cache` evicts first. The SDK would do it in the middle of a local activity.
            max_cached_workflows=self._capacity.idle_runs + MAX_WORKFLOW_TASKS,
            max_concurrent_workflow_tasks=MAX_WORKFLOW_TASKS,
            max_concurrent_activities=slots.total,
            max_concurrent_local_activities=slots.total,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_heartbeat_throttle_interval=timedelta(seconds=1),
            graceful_shutdown_timeout=timedelta(seconds=self._capacity.drain_seconds),
        )
        relay = Relay(
            self._store, client, task_queue, self._cluster.task_timeout, lambda: runner.worker_id
        )
        async with running(relay.run, trim_cache, erase):
            try:
                await worker.run()
            finally:
                await runner.finish(self._drained_at - time.monotonic())

    async def _wait_for_cluster(self) -> Client:
        try:
            await self.check()
        except Unavailable as error:
            logger.warning("%s", error)
        return await retry_unavailable(self._healthy_client)

    async def _connect(self) -> Client:
        return await self._cluster.connect(data_converter(self._store))

    async def _probe(self) -> Client:
        client = await self._client()
        await self._cluster.probe(client)
        return client

    def _note_stuck(self, run_id: str, error: EngineError) -> None:
        if is_uuid(run_id):
            self._stuck.put_nowait((run_id, error))

    async def _park_stuck(self) -> None:
        async with asyncio.TaskGroup() as tasks:  # so that a locked row delays only its own run
            while True:
                tasks.create_task(self._park(*await self._stuck.get()))

    async def _park(self, run_id: str, error: EngineError) -> None:
        with suppress(Unavailable, RPCError, TimeoutError):
            async with asyncio.timeout(ANSWER_SECONDS):
                workflow = (await self._client()).get_workflow_handle(run_id)
                error = await with_step_named(error, workflow)
        await retry_unavailable(self._store.parking.park, run_id, error)
