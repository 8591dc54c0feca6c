"""Users' memories."""

from highway_engine.core.errors import LimitExceeded
from highway_engine.core.memory import MAX_MEMORIES, encode_memory
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import Json, JsonObject, decode
from highway_engine.schemas.memories import Memory
from highway_engine.store.database.pool import Database, retry_unavailable

_LIST = """
select key, value, updated_at from memories
where tenant_id = $1 and user_id = $2 and ($3::text is null or key = $3)
order by updated_at desc, key
"""

# A user's writes take turns, so that they cannot pass the limit together.
_LOCK = "select pg_advisory_xact_lock(hashtextextended($1 || ' ' || $2, 0))"

# Erasing a user deletes their runs first, and a tool that is still running must write no more.
_HOLD_RUN = "select true from runs where id = $1 for key share"

_PUT = """
insert into memories (tenant_id, user_id, key, value) select $1, $2, $3, $4
where (select count(*) from memories where tenant_id = $1 and user_id = $2 and key <> $3) < $5
on conflict (tenant_id, user_id, key) do update set value = excluded.value, updated_at = now()
returning true
"""

_DELETE = """
delete from memories where tenant_id = $1 and user_id = $2 and ($3::text is null or key = $3)
returning true
"""


class Memories:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def of_user(self, tenant_id: str, user_id: str, key: str | None = None) -> list[Memory]:
        rows = await self._db.fetch(_LIST, tenant_id, user_id, key)
        return [Memory(row["key"], decode(row["value"]), row["updated_at"]) for row in rows]

    async def put(
        self, tenant_id: str, user_id: str, key: str, value: Json, run_id: str | None = None
    ) -> None:
        data = encode_memory(key, value)
        async with self._db.transaction() as connection:
            await connection.execute(_LOCK, tenant_id, user_id)
            if run_id and not await connection.fetchval(_HOLD_RUN, run_id):
                return
            if not await connection.fetchval(_PUT, tenant_id, user_id, key, data, MAX_MEMORIES):
                raise LimitExceeded(
                    f"The user has {MAX_MEMORIES} memories, which is the limit. Delete one first."
                )

    async def delete(self, tenant_id: str, user_id: str, key: str | None = None) -> bool:
        """Without a key, delete all of them. False if there was none."""
        return bool(await self._db.fetch(_DELETE, tenant_id, user_id, key))


class MemoryOfRun:
    """Implements `core.memory.UserMemory` for the user of a run."""

    def __init__(self, memories: Memories, run: RunInfo, user_id: str) -> None:
        self._memories = memories
        self._run_id = run.id
        self._user = run.tenant_id, user_id

    async def get(self, key: str) -> JsonObject:
        return await self._read(key)

    async def all(self) -> JsonObject:
        return await self._read(None)

    async def set(self, key: str, value: Json) -> None:
        await retry_unavailable(self._memories.put, *self._user, key, value, self._run_id)

    async def delete(self, key: str) -> bool:
        return await retry_unavailable(self._memories.delete, *self._user, key)

    async def _read(self, key: str | None) -> JsonObject:
        found = await retry_unavailable(self._memories.of_user, *self._user, key)
        return {memory.key: memory.value for memory in found}
