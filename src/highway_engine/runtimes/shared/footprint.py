"""Estimates the memory that a run holds, by following references from its objects.

That finds what the log cannot tell: values in their decoded form, and whatever the workflow's own
code has built.
"""

import asyncio
import gc
import sys
import time
from collections import deque
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import TypeGuard

import msgspec

from highway_engine.runtimes.shared.loop import WorkflowLoop

MAX_OBJECTS = 20_000
SAMPLE = 128
SHARED_SECONDS = 60

# These lead out of the run, to the rest of the process.
_OUTSIDE = (type, ModuleType, CodeType, FrameType, BuiltinFunctionType, asyncio.AbstractEventLoop)


class Footprints:
    """An object that two runs reach, such as a compiled definition, is not counted again.

    Objects are remembered by reference, since the address of one that is freed gets used again.
    """

    def __init__(self) -> None:
        self._last_run = ""
        self._last_seen: dict[int, object] = {}
        self._shared: dict[int, object] = {}
        self._shared_until = 0.0

    def measure(self, run_id: str, root: object) -> int:
        if (now := time.monotonic()) > self._shared_until:
            self._last_seen, self._shared = self._shared, {}  # only those still in use come back
            self._last_run, self._shared_until = "", now + SHARED_SECONDS
        others = self._last_seen if run_id != self._last_run else {}
        seen: dict[int, object] = {}
        total, queue = 0.0, deque([([root], 1.0)])
        while queue:
            objects, weight = queue.popleft()
            for item in objects:
                key = id(item)
                if key in seen or key in self._shared or _is_outside(type(item)):
                    continue
                if key in others:
                    self._shared[key] = item
                    continue
                seen[key] = item
                total += weight * _size_of(item)
                if len(seen) < MAX_OBJECTS and (parts := _parts_of(item)):
                    # An odd stride meets both the keys and the values of a dict.
                    sample = parts[:: len(parts) // SAMPLE | 1]
                    queue.append((sample, weight * len(parts) / len(sample)))
        self._last_run, self._last_seen = run_id, seen
        return int(total)


def _is_outside(kind: type) -> bool:
    return issubclass(kind, _OUTSIDE) and kind is not WorkflowLoop


def _parts_of(item: object) -> list[object]:
    if type(item) is FunctionType:
        return [item.__closure__, item.__defaults__]  # and not its module's globals
    if _is_struct(item):  # the garbage collector does not track those with gc=False
        return [getattr(item, name, None) for name in item.__struct_fields__]
    return gc.get_referents(item)


def _is_struct(item: object) -> TypeGuard[msgspec.Struct]:
    return issubclass(type(item), msgspec.Struct)  # `isinstance` would run a lazy proxy's code


def _size_of(item: object) -> int:
    try:
        return len(item) if type(item) is msgspec.Raw else sys.getsizeof(item)
    except Exception:  # a class may have a `__sizeof__` of its own
        return 0
