"""For commands that work on the database itself, rather than through the API."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from highway_engine.settings import Settings
from highway_engine.store.location import database_of
from highway_engine.store.store import Store

T = TypeVar("T")


def with_store(action: Callable[[Store], Awaitable[T]]) -> T:
    settings = Settings.from_environment()

    async def act(url: str) -> T:
        async with Store.open(url, settings.encryption_key) as store:
            return await action(store)

    with database_of(settings) as url:
        return asyncio.run(act(url))
