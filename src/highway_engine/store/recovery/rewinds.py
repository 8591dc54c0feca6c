"""Records which logs a failover has shortened, for clients that reconnect with only a `seq`."""

from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Database
from highway_engine.store.log.reader import LogReader, Position

# What has been written since the failover is later than all that was lost.
_RECORD = """
insert into rewinds as w (run_id, server_started_at, kept, reached)
select id, pg_postmaster_start_time(),
    (select coalesce(max(seq), 0) from events where run_id = $1 and seq < $2 and at <= $4), $3
from runs where id = $1 and (select set_lock_timeout())
on conflict (run_id, server_started_at) do update
set kept = least(w.kept, excluded.kept), reached = greatest(w.reached, excluded.reached)
returning (select runtime from runs where id = $1)
"""


class Rewinds:
    def __init__(self, db: Database, events: LogReader) -> None:
        self._db = db
        self._events = events

    async def find(self, seen: list[Position]) -> dict[str, list[Position]]:
        """The positions, among these, that are no longer in their logs, by run."""
        lost: dict[str, list[Position]] = {}
        for position in await self._events.missing(seen):
            lost.setdefault(position.run_id, []).append(position)
        return lost

    async def record(self, run_id: str, lost: list[Position]) -> str | None:
        """Returns the run's runtime, or None if the whole run is lost."""
        seqs = [position.seq for position in lost]
        latest = max([position.at for position in lost if position.at], default=None)
        rewind = run_id, min(seqs), max(seqs), latest
        runtime: str | None = await when_unlocked(run_id, self._db.fetchval, _RECORD, *rewind)
        return runtime

    async def reused(self, run_id: str) -> list[range]:
        """The values of `seq` that each failover made the log use again."""
        rows = await self._db.fetch("select kept, reached from rewinds where run_id = $1", run_id)
        return [range(row["kept"] + 1, row["reached"] + 1) for row in rows]
