"""`ctx.memory`."""

from asyncio import AbstractEventLoop
from collections.abc import Awaitable

from highway_engine.core.limits import check_name
from highway_engine.core.memory import UserMemory, encode_memory
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.tools.from_thread import call_on
from highway_engine.tools.spec import ToolError


class Memory:
    """JSON values that outlast a conversation, for the run's user alone.

    An async tool awaits these methods. A plain function calls them without `await`.
    """

    def __init__(self, store: UserMemory | None, loop: AbstractEventLoop | None = None) -> None:
        self._given, self._loop = store, loop

    @classmethod
    def of(cls, values: JsonObject | None = None) -> "Memory":
        """One that lives only in this dict, for a test that calls a tool directly."""
        return cls(_DictMemory({} if values is None else values))

    def get(self, key: str, default: Json = None) -> Awaitable[Json]:
        async def read() -> Json:
            return (await self._store.get(check_name("A memory's key", key))).get(key, default)

        return call_on(self._loop, read())

    def all(self) -> Awaitable[JsonObject]:
        """Every value by its key, the most recently set first."""
        return call_on(self._loop, self._store.all())

    def set(self, key: str, value: Json) -> Awaitable[None]:
        return call_on(self._loop, self._store.set(key, value))

    def delete(self, key: str) -> Awaitable[bool]:
        """False if there was no such key."""
        return call_on(self._loop, self._store.delete(check_name("A memory's key", key)))

    @property
    def _store(self) -> UserMemory:
        if self._given is None:
            raise ToolError("Memory belongs to a user, and this run was started without `user_id`.")
        return self._given


class _DictMemory:
    def __init__(self, values: JsonObject) -> None:
        self._values = values

    async def get(self, key: str) -> JsonObject:
        return {key: self._values[key]} if key in self._values else {}

    async def all(self) -> JsonObject:
        return dict(reversed(self._values.items()))

    async def set(self, key: str, value: Json) -> None:
        stored = decode(encode_memory(key, value))
        self._values.pop(key, None)
        self._values[key] = stored

    async def delete(self, key: str) -> bool:
        return self._values.pop(key, self) is not self
