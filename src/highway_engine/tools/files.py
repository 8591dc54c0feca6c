"""Stores the files in a tool's result, and leaves references in their place."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import msgspec

from highway_engine.core.errors import EngineError
from highway_engine.core.files import Attachment, File
from highway_engine.core.steps import current_step
from highway_engine.core.values import Json
from highway_engine.tools.spec import UnreadableResult

_DEEPEST = 4
"""How many lists and dicts a file may be inside."""

_collected: ContextVar[list[Attachment] | None] = ContextVar("collected_files", default=None)


@contextmanager
def collecting_files() -> Iterator[list[Attachment]]:
    """Gives the files that were stored. A result that only looks like a reference attaches none."""
    files: list[Attachment] = []
    token = _collected.set(files)
    try:
        yield files
    finally:
        _collected.reset(token)


async def with_files_stored(result: Json) -> Json:
    if not _has_file(result, _DEEPEST):
        return result
    if isinstance(result, dict):
        return {key: await with_files_stored(item) for key, item in result.items()}
    if isinstance(result, list | tuple):
        return [await with_files_stored(item) for item in result]
    try:
        stored = await current_step().services.files.save(result)
    except EngineError as error:
        raise UnreadableResult(f"Its file could not be stored. {error}") from None
    if (files := _collected.get()) is not None and stored not in files:
        files.append(stored)
    return msgspec.to_builtins(stored)


def _has_file(value: Json, depth: int) -> bool:
    if depth and isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return any(_has_file(item, depth - 1) for item in items)
    return isinstance(value, File)
