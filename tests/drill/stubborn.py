"""A process that imports this goes on waiting on connections that have gone silent."""

import asyncio

from highway_engine.store.recovery.watchdog import Watchdog

assert Watchdog.watch_for_silence
Watchdog.watch_for_silence = lambda watchdog: asyncio.Event().wait()
