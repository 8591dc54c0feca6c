"""Limits on something that a process has little of."""

import asyncio
from collections.abc import Hashable
from weakref import WeakValueDictionary

_semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


def keyed_semaphore(*key: Hashable, at_once: int = 1) -> asyncio.Semaphore:
    """One semaphore for all who give the same key. It is dropped when nobody uses it."""
    return _semaphores.setdefault((asyncio.get_running_loop(), key), asyncio.Semaphore(at_once))
