"""What tools remember of a user, across conversations."""

from typing import Protocol

from highway_engine.core.errors import LimitExceeded
from highway_engine.core.limits import check_name
from highway_engine.core.values import Json, JsonObject, encode

MAX_MEMORIES = 500
MAX_MEMORY_BYTES = 16 * 2**10


class UserMemory(Protocol):
    """One user's JSON values, by key."""

    async def get(self, key: str) -> JsonObject:
        """The key with its value, or nothing."""

    async def all(self) -> JsonObject:
        """The most recently set come first."""

    async def set(self, key: str, value: Json) -> None: ...

    async def delete(self, key: str) -> bool: ...


def encode_memory(key: str, value: Json) -> bytes:
    check_name("A memory's key", key)
    if len(data := encode(value)) > MAX_MEMORY_BYTES:
        raise LimitExceeded(
            f"A memory of {len(data):,} bytes is over the limit of {MAX_MEMORY_BYTES:,}."
        )
    return data
