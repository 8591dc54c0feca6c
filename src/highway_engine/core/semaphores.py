"""Semaphores that are shared by key, such as one for each tenant's use of a scarce resource."""

import asyncio
from collections.abc import Hashable
from weakref import WeakValueDictionary

_semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


def keyed_semaphore(*key: Hashable, at_once: int = 1) -> asyncio.Semaphore:
    """One semaphore for all callers with the same key. It is dropped when it is unused."""
    return _semaphores.setdefault((asyncio.get_running_loop(), key), asyncio.Semaphore(at_once))
