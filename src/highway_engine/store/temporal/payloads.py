"""Activities' inputs that are too large or too private to go through Temporal.

They are kept in the table `parcels`.
"""

import hashlib

from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Database

_PUT = """
insert into parcels (run_id, digest, data)
select id, $2, $3 from runs where id = $1 and ended_at is null and (select set_lock_timeout())
for key share
on conflict do nothing
"""


class PayloadStore:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def put(self, run_id: str, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        await when_unlocked(run_id, self._db.fetch, _PUT, run_id, digest, data)
        return digest

    async def get(self, run_id: str, digest: str) -> bytes | None:
        """None once it is deleted, as all of a run's payloads are at a snapshot or at its end."""
        sql = "select data from parcels where run_id = $1 and digest = $2"
        data: bytes | None = await self._db.fetchval(sql, run_id, digest)
        return data

    async def drop(self, run_id: str, digest: str | None = None) -> None:
        sql = "delete from parcels where run_id = $1 and ($2::text is null or digest = $2)"
        await self._db.fetch(sql, run_id, digest)
