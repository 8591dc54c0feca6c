"""Tasks with an idempotency key: who is doing one, or what came of it."""

from hashlib import sha256

from highway_engine.core.runs import RunInfo
from highway_engine.core.values import Json, JsonObject, decode, encode
from highway_engine.store.database.locks import LOCK_TIMEOUT, when_unlocked
from highway_engine.store.database.pool import Database

_WHICH = "(tenant_id, key_hash) = ($1, $2)"
_HELD = f"{_WHICH} and (run_id, token) = ($3, $4)"

# A claim passes on if the run that held it has ended without a result.
_CLAIM = f"""
insert into task_claims as c (tenant_id, key_hash, run_id, token)
select $1, $2, $3, $4 where {LOCK_TIMEOUT}
on conflict (tenant_id, key_hash) do update set (run_id, token) = ($3, $4)
where c.result is null and (
    (c.run_id, c.token) = ($3, $4) or (select ended_at is not null from runs where id = c.run_id)
)
returning true
"""


class TaskClaims:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def claim(self, run: RunInfo, key: str, token: str) -> JsonObject:
        holder = _holder(run, key, token)
        if await when_unlocked(run.id, self._db.fetchval, _CLAIM, *holder):
            return {"status": "yours"}
        result = await self._db.fetchval(
            f"select result from task_claims where {_WHICH}", *holder[:2]
        )
        return (
            {"status": "held"} if result is None else {"status": "done", "result": decode(result)}
        )

    async def settle(self, run: RunInfo, key: str, token: str, result: Json) -> None:
        sql = f"update task_claims set result = $5 where {_HELD}"
        await self._db.fetch(sql, *_holder(run, key, token), encode(result))

    async def release(self, run: RunInfo, key: str, token: str) -> None:
        await self._db.fetch(f"delete from task_claims where {_HELD}", *_holder(run, key, token))


def _holder(run: RunInfo, key: str, token: str) -> tuple[str, bytes, str, str]:
    return run.tenant_id, sha256(key.encode()).digest(), run.id, token
