"""A process that imports this neither sends nor hears notifications."""

import asyncio

from highway_engine.store.database.notifier import Doorbell


async def _stay_silent(doorbell):
    await asyncio.Event().wait()


Doorbell.run = _stay_silent
