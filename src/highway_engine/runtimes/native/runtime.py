"""The native runtime behind `core.runtime.Runtime`."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager

from highway_engine.core.steps import EngineContext
from highway_engine.runtimes.native.worker import RUNTIME, Worker
from highway_engine.runtimes.shared.capacity import Capacity
from highway_engine.runtimes.shared.programs import loader_from_store
from highway_engine.store.store import Store


class NativeRuntime:
    name = RUNTIME
    can_fork = True

    def __init__(self, store: Store, engine: EngineContext, capacity: Capacity) -> None:
        self._store = store
        self._engine = engine
        self._load_program = loader_from_store(store, engine.registry)
        self._capacity = capacity

    async def check(self) -> None:
        """There is nothing to check but the database, whose own calls raise Unavailable."""

    async def has_unlogged(self, run_id: str, signals: Collection[str]) -> bool:
        return False

    def worker(self) -> AbstractAsyncContextManager[object]:
        queues = self._engine.settings.queues
        return Worker(
            self._store, self._engine, self._load_program, self._capacity, queues
        ).working()
