"""Finds the program that a run executes: a registered Python workflow, or a stored definition.

A stored definition is compiled with `is_stored`, so that checks added since do not refuse it.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import TypeAlias

from async_lru import alru_cache

from highway_engine.core.registry import Registry
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import decode
from highway_engine.core.workflows import Program, as_program
from highway_engine.definitions import compile_definition, compile_for
from highway_engine.store.store import Store

CACHED_DEFINITIONS = 256

ProgramLoader: TypeAlias = Callable[[RunInfo], Awaitable[Program]]


def load_program(run: RunInfo, registry: Registry, definition: bytes = b"null") -> Program:
    """Load without I/O or threads, as a Temporal workflow must. `definition` is the run's JSON."""
    if run.definition_id:
        return _compile(definition, registry)
    if run.workflow_name not in registry.workflows:
        raise LookupError(
            f"A worker has not imported the workflow '{run.workflow_name}'. On Temporal, start "
            "every worker with the same --import."
        )
    return as_program(registry.workflows[run.workflow_name])


def loader_from_store(store: Store, registry: Registry) -> ProgramLoader:
    """A loader that reads a definition from the store, and compiles it off the event loop."""

    @alru_cache(maxsize=CACHED_DEFINITIONS)
    async def compile_stored(tenant_id: str, definition_id: str) -> Program:
        document = (await store.definitions.get(tenant_id, definition_id)).definition_json or {}
        return (await compile_for(tenant_id, document, registry, is_stored=True)).run

    async def load(run: RunInfo) -> Program:
        if run.definition_id:
            return await compile_stored(run.tenant_id, run.definition_id)
        return load_program(run, registry)

    return load


@lru_cache(maxsize=CACHED_DEFINITIONS)
def _compile(definition: bytes, registry: Registry) -> Program:
    return compile_definition(decode(definition), registry, is_stored=True).run
