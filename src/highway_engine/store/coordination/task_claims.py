"""Tasks with an idempotency key: which run is doing each, or what its result was."""

from hashlib import sha256

from highway_engine.core.runs import RunInfo
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Database

# A claim passes to the caller if the run that held it has ended without a result.
_CLAIM = """
insert into task_claims as c (tenant_id, key_hash, run_id, token)
select $1, $2, $3, $4 where (select set_lock_timeout())
on conflict (tenant_id, key_hash) do update set (run_id, token) = ($3, $4)
where c.result is null and (
    (c.run_id, c.token) = ($3, $4) or (select ended_at is not null from runs where id = c.run_id)
)
returning true
"""

_COMPLETE = """
update task_claims set result = $5 where (tenant_id, key_hash, run_id, token) = ($1, $2, $3, $4)
"""


class TaskClaims:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def claim(self, run: RunInfo, key: str, token: str) -> JsonObject:
        holder = run.tenant_id, _hash(key), run.id, token
        if await when_unlocked(run.id, self._db.fetchval, _CLAIM, *holder):
            return {"status": "yours"}
        sql = "select result from task_claims where (tenant_id, key_hash) = ($1, $2)"
        if (result := await self._db.fetchval(sql, run.tenant_id, _hash(key))) is None:
            return {"status": "held"}
        return {"status": "done", "result": decode(result)}

    async def complete(self, run: RunInfo, key: str, token: str, result: Json) -> None:
        await self._db.fetch(_COMPLETE, run.tenant_id, _hash(key), run.id, token, encode(result))

    async def release(self, run: RunInfo, key: str, token: str) -> None:
        sql = (
            "delete from task_claims where (tenant_id, key_hash, run_id, token) = ($1, $2, $3, $4)"
        )
        await self._db.fetch(sql, run.tenant_id, _hash(key), run.id, token)


def _hash(key: str) -> bytes:
    return sha256(key.encode()).digest()
