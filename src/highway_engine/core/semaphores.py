"""Taking turns at something that a process has little of."""

import asyncio
from collections.abc import Hashable
from weakref import WeakValueDictionary

_lines: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


def turn_at(*what: Hashable, at_once: int = 1) -> asyncio.Semaphore:
    """The line that all who name the same thing share. It is forgotten when nobody is in it."""
    return _lines.setdefault((asyncio.get_running_loop(), what), asyncio.Semaphore(at_once))
