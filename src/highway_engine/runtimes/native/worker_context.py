"""What an active run needs from its worker."""

from typing import Protocol

from highway_engine.core.steps import EngineContext
from highway_engine.runtimes.shared.programs import ProgramLoader
from highway_engine.store.store import Store


class WorkerContext(Protocol):
    name: str
    store: Store
    engine: EngineContext
    load_program: ProgramLoader
    draining: bool

    def mark(self, run_id: str, *, idle: bool) -> None:
        """An idle run only waits. It gives up its slot, and may be evicted."""

    def forget(self, run_id: str, run: object) -> None: ...
