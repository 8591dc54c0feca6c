"""Users' memories."""

from datetime import datetime

import msgspec

from highway_engine.core.values import Json


class Memory(msgspec.Struct):
    key: str
    value: Json
    updated_at: datetime


class MemoryList(msgspec.Struct):
    memories: list[Memory]


class MemoryValue(msgspec.Struct, forbid_unknown_fields=True):
    value: Json
