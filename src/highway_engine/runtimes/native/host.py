"""What a resident run needs from the worker around it."""

from typing import Protocol

from highway_engine.core.steps import EngineContext
from highway_engine.runtimes.shared.programs import ProgramLoader
from highway_engine.store.store import Store


class Host(Protocol):
    name: str
    store: Store
    engine: EngineContext
    load_program: ProgramLoader
    draining: bool

    def mark(self, run_id: str, *, idle: bool) -> None: ...

    def forget(self, run_id: str, resident: object) -> None: ...
