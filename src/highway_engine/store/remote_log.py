"""Writing the log of a run that Temporal executes.

Such a run has no owner, and any activity may run twice or outlive its time. So a write is fenced
by what it is: a batch by its number, and a step's entry by its key.
"""

from contextlib import suppress
from functools import partial

import asyncpg

from highway_engine.core.events import Entry, EventType
from highway_engine.core.runs import FINAL_STATUSES, RunInfo, Status
from highway_engine.store.database import Database
from highway_engine.store.events import Events
from highway_engine.store.group_commit import GroupCommit
from highway_engine.store.locks import LOCK_TIMEOUT, locked_runs
from highway_engine.store.log import APPENDS, INSERT_ENTRIES, STILL_SEEN, TIMES, Append, Log

_ASKED = APPENDS.format("""
    epoch int, batch bigint, unless_key text, unless_status text, ends bool, is_snapshot bool,
    seen bigint, seen_at timestamptz
""")

# An ended run is due, so that the relay tells its family.
_WRITE = f"""
with accepted as (
    update runs r set
        last_seq = r.last_seq + a.count,
        recorded_batch = coalesce(a.batch, r.recorded_batch),
        status = case
            when r.status = 'paused' and a.ends is not true then r.status
            else coalesce(a.status, r.status) end,
        current_step = case when a.batch is null then r.current_step else a.current_step end,
        updated_at = case when a.count = 0 then r.updated_at else a.at end,
        previous_at = r.updated_at,
        ended_at = case when a.ends then a.at end,
        due_at = case when a.ends then now() else r.due_at end,
        replay_from = case when a.is_snapshot then r.last_seq + a.count else r.replay_from end,
        queued = r.queued + coalesce(a.queued, 0)
    from {_ASKED} a
    where r.id = a.run_id and r.ended_at is null and r.status is distinct from a.unless_status
        and {LOCK_TIMEOUT} and {STILL_SEEN}
        and (a.batch is null or r.recorded_batch < a.batch)
        and not exists (select from events where run_id = r.id and key = a.key)
        and not exists (select from events where run_id = r.id and key = a.unless_key)
    returning r.id, r.last_seq, r.previous_at,
        a.seen_at, a.epoch, a.key, a.ends, a.is_snapshot, a.first, a.last, a.count
), written as ({INSERT_ENTRIES}), spent as (
    delete from parcels where run_id = any(array(select id from accepted where is_snapshot or ends))
)
select id::text, last_seq, ends is true, {TIMES} from accepted
"""

_HELD_BY_PARKING = "select status = 'parked' and recorded_batch < $2 from runs where id = $1"

_IS_UNDER_WAY = """
select exists (select from workers where id = $3)
    and exists (select from runs where id = $1 and ended_at is null)
    and not exists (select from events where run_id = $1 and key = $2)
"""


class Write(Append, gc=False):
    batch: int | None = None
    """Refuse if this batch or a later one is written."""
    unless_key: str | None = None
    unless_status: Status | None = None
    ends: bool = False
    is_snapshot: bool = False


class RemoteLog:
    def __init__(self, writer: Database, log: Log, events: Events) -> None:
        self._writer = writer
        self._log = log
        self._events = events
        self.commits = GroupCommit(self._write_all, partial(locked_runs, writer))

    async def write_batch(self, write: Write, worker: str) -> None:
        """Word from a parked run's workflow shows that it goes on, and the log says so first."""
        if write.status is not Status.PARKED:
            write.unless_status = Status.PARKED
        while not await self._accepted(write):
            if not await self._writer.fetchval(_HELD_BY_PARKING, write.run_id, write.batch):
                return
            resumed = [Entry.of(EventType.WORKFLOW_RESUMED, {"by": worker})]
            await self._log.append(
                Append(write.run_id, write.tenant_id, resumed, None, "parked", Status.RUNNING)
            )

    async def put(
        self, run: RunInfo, key: str, entry: Entry, after: Entry | None = None
    ) -> Entry | None:
        """The entry that has the key: this one, or one that was quicker.

        None if there is neither, because the run has ended, a pause bars the step, or the log has
        lost `after`.
        """
        bar = Status.PAUSED if entry.type == EventType.STEP_STARTED else None
        write = Write(run.id, run.tenant_id, [entry], key, unless_status=bar)
        if after:
            write.seen, write.seen_at = after.seq, after.at
        if await self._accepted(write):
            return entry
        held = await self._events.with_key(run.id, key)
        if held and (held.at, held.data) == (entry.at, entry.data):  # only the answer was lost
            entry.seq = held.seq
            return entry
        return held

    async def put_before(self, run: RunInfo, last_key: str, key: str, entry: Entry) -> bool:
        """Add an entry once per key, unless the log has `last_key`."""
        write = Write(run.id, run.tenant_id, [entry], key, unless_key=last_key)
        return await self._accepted(write) or await self._events.with_key(run.id, key) is not None

    async def is_under_way(self, run_id: str, end_key: str, worker_id: int | None) -> bool:
        """Whether an attempt has yet to end, and the worker that began it still lives."""
        return bool(await self._writer.fetchval(_IS_UNDER_WAY, run_id, end_key, worker_id))

    async def _accepted(self, write: Write) -> bool:
        write.epoch, write.ends = 0, write.status in FINAL_STATUSES
        write.is_snapshot = any(e.type == EventType.SNAPSHOT_TAKEN for e in write.entries[-1:])
        with suppress(asyncpg.UniqueViolationError):  # another process won with the same key
            return await self.commits.submit(write)
        return False

    async def _write_all(self, writes: list[Write]) -> list[bool]:
        return [bool(receipt) for receipt in await self._log.commit(_WRITE, writes)]
