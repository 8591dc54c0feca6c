"""A process that imports this neither sends nor hears notifications."""

import asyncio

from highway_engine.store.database.notifier import Notifier


async def _stay_silent(notifier):
    await asyncio.Event().wait()


Notifier.run = _stay_silent
