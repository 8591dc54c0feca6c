"""Writing the log of a run that Temporal executes.

Such a run has no owner, and any activity may run twice or outlive its time. So each append is made
idempotent: a batch by its number, and a step's event by its key.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from functools import partial

import asyncpg

from highway_engine.core.events import LogEvent, SnapshotTaken, StepStarted, WorkflowResumed
from highway_engine.core.runs import FINAL_STATUSES, RunInfo, Status
from highway_engine.store.database.group_commit import GroupCommit
from highway_engine.store.database.locks import locked_runs, when_unlocked
from highway_engine.store.database.pool import Database
from highway_engine.store.log.reader import LogReader, events_of
from highway_engine.store.log.writer import Append, AppendResult, LogWriter, is_delta

# It takes its batch and inserts its events as the native runtime's statement in `log/writer.py`
# does. They are separate so that neither runtime pays for the other's conditions on each commit.
# A run that ends becomes due if the relay has to tell its parent, its children or its gates. Any
# other is no longer due once its workflow has been sent the last event of its log.
_APPEND = """
with accepted as (
    update runs r set
        last_seq = r.last_seq + a.count,
        recorded_batch = coalesce(a.batch, r.recorded_batch),
        temporal_task = greatest(r.temporal_task, a.task),
        status = case
            when r.status = 'paused' and a.ends is not true then r.status
            else coalesce(a.status, r.status) end,
        current_step = case when a.batch is null then r.current_step else a.current_step end,
        updated_at = case when a.count = 0 then r.updated_at else a.at end,
        previous_at = r.updated_at,
        ended_at = case when a.ends then a.at end,
        relayed_seq = greatest(r.relayed_seq, a.delivered),
        due_at = case
            when a.ends then case when r.parent_id is not null or a.may_start_children
                or r.has_tickets or exists (select from runs where parent_id = r.id) then now() end
            when a.delivered = r.last_seq then null
            else r.due_at end,
        replay_from = case when a.is_snapshot then r.last_seq + a.count else r.replay_from end,
        queued = r.queued + coalesce(a.queued, 0)
    from (
        select *, last - first + 1 as count, ($5::timestamptz[])[last] as at
        from json_to_recordset($1) as (
            run_id uuid, first int, last int, keys text[], status text, queued int,
            fencing_token int, seen_seqs bigint[], seen_times timestamptz[], current_step text,
            batch bigint, delivered bigint, read bigint, unless_key text, unless_status text[],
            unless_interrupted text, used_payloads text[], may_start_children bool, ends bool,
            is_snapshot bool, task bigint, is_local bool
        ) limit $2
    ) a
    where r.id = a.run_id and r.ended_at is null and (r.status = any(a.unless_status)) is not true
        and (select set_lock_timeout())
        and not exists (
            select from unnest(a.seen_seqs, a.seen_times) as seen (seq, at) where seen.at
                is distinct from (select at from events where run_id = r.id and seq = seen.seq)
        )
        and (a.read is null or r.barrier_seq <= a.read)
        and (a.batch is null or r.recorded_batch < a.batch)
        and (a.is_local and a.task < r.temporal_task) is not true
        and not exists (
            select from unnest(a.keys || a.unless_key) as wanted (key) where wanted.key is not null
                and (select true from events where run_id = r.id and key = wanted.key)
        )
        -- Events are read as of the statement's start, so the log must be unchanged since then.
        and (a.unless_interrupted is null or not exists (
            select from events
            where run_id = r.id and name = a.unless_interrupted and type = 'interrupt_requested'
        ) and r.last_seq = (select last_seq from runs where id = a.run_id))
    returning r.id, r.last_seq, r.previous_at, r.due_at, a.used_payloads,
        a.fencing_token, a.keys, a.ends, a.is_snapshot, a.first, a.last, a.count
), written as (
    insert into events (run_id, epoch, key, seq, type, name, at, payload)
    select id, fencing_token, unnest(keys), generate_series(last_seq - count + 1, last_seq),
        unnest(($3::text[])[first:last]), unnest(($4::text[])[first:last]),
        unnest(($5::timestamptz[])[first:last]), unnest(($6::json[])[first:last])
    from accepted
), unused_payloads as (
    delete from parcels p using accepted a
    where p.run_id = a.id and (a.is_snapshot or a.ends or a.used_payloads is not null)
        and (a.is_snapshot or a.ends or p.digest = any(a.used_payloads))
)
select id::text, last_seq, ends is true and due_at is not null as needs_worker, previous_at,
    case when row_number() over () = 1 then pg_postmaster_start_time() end as server
from accepted
"""

_IS_BLOCKED_BY_PARKING = """
select status = 'parked' and (recorded_batch < $2) is not false from runs where id = $1
"""

_FENCE = """
update runs set temporal_task = greatest(temporal_task, $2)
where id = $1 and (select set_lock_timeout()) returning temporal_task > $2
"""

_EVENTS_AT = """
select type, name, at, seq, epoch, first_seq, case when first_seq is not null
    then whole_payload(run_id, seq, payload, shared_text) end as payload
from events where run_id = $1 and seq > $2 and at = any($3)
"""

_IS_UNDER_WAY = """
select exists (select from workers where id = $3)
    and exists (select from runs where id = $1 and ended_at is null)
    and not exists (select from events where run_id = $1 and key = $2)
"""


class TemporalAppend(Append, gc=False):
    batch: int | None = None
    """Refuse if this batch or a later one is written."""
    task: int | None = None
    is_local: bool = False
    """Refuse if a later workflow task than `task` has written."""
    keys: list[str | None] = []  # noqa: RUF012
    """One for each event. Refuse if the log has any of them."""
    seen_seqs: list[int] = []  # noqa: RUF012
    """With `seen_times`, events that the writer relies on. Refuse if the log has lost one."""
    seen_times: list[datetime] = []  # noqa: RUF012
    read: int | None = None
    """Refuse if a command, such as a pause or a cancel, lies beyond this event."""
    unless_key: str | None = None
    unless_status: list[Status] = []  # noqa: RUF012
    unless_interrupted: str | None = None
    """Refuse if this step has been asked to stop."""
    delivered: int | None = None
    """The last event that the workflow has been sent."""
    used_payloads: list[str] = []  # noqa: RUF012
    may_start_children: bool = False
    """A step that was cancelled just now may yet start a child."""
    ends: bool = False
    is_snapshot: bool = False

    def append(self, event: LogEvent, key: str | None = None) -> None:
        self.events.append(event)
        self.keys.append(key)


class TemporalLogWriter:
    def __init__(self, db: Database, log: LogWriter, events: LogReader) -> None:
        self._db = db
        self._log = log
        self._events = events
        self.commits: GroupCommit[TemporalAppend, AppendResult | None] = GroupCommit(
            partial(log.execute, db, _APPEND), partial(locked_runs, db), is_delta, log.announce
        )

    async def write_batch(self, append: TemporalAppend, worker: str) -> bool:
        """A batch from a parked run's workflow shows that it has recovered, so resume it first."""
        if append.status is not Status.PARKED:
            append.unless_status = [Status.PARKED]
        while not await self.add(append):
            if not await self._db.fetchval(_IS_BLOCKED_BY_PARKING, append.run_id, append.batch):
                return False
            resumed = [LogEvent.new(WorkflowResumed(worker))]
            resume = Append(append.run_id, append.tenant_id, resumed, status=Status.RUNNING)
            resume.only_if = "parked"
            await self._log.append(resume)
        return True

    async def fence(self, run_id: str, task: int | None) -> bool:
        """Refuse the local writes of earlier workflow tasks. False if this task is such a one."""
        return not await when_unlocked(run_id, self._db.fetchval, _FENCE, run_id, task)

    async def has_batch(self, run_id: str, number: int) -> bool:
        sql = "select recorded_batch >= $2 from runs where id = $1"
        return bool(await self._db.fetchval(sql, run_id, number))

    async def events_at(
        self, run_id: str, after: int, times: Collection[datetime]
    ) -> list[tuple[str, str | None, datetime]]:
        """The type, name and time of each later event that has one of these times."""
        rows = await self._db.fetch(_EVENTS_AT, run_id, after, list(times))
        events = (event for row in rows for event in events_of(row, after))
        return [(event.type, event.name, event.at) for event in events if event.at in times]

    async def put(
        self,
        run: RunInfo,
        key: str,
        event: LogEvent,
        after: LogEvent | None = None,
        read: int | None = None,
    ) -> LogEvent | None:
        """Add an event once per key. Returns the event that has the key, which may be another.

        None if there is neither, because the run has ended, a pause or a command beyond `read`
        blocks the step, or the log has lost `after`.
        """
        append = TemporalAppend(run.id, run.tenant_id, [event], keys=[key], read=read)
        if event.type == StepStarted.type:
            append.unless_status = [Status.PAUSED]
        if after:
            append.seen_seqs, append.seen_times = [after.seq], [after.at]
        if await self.add(append):
            return event
        stored = await self._events.with_key(run.id, key)
        if stored and (stored.at, stored.data) == (event.at, event.data):  # only the reply was lost
            event.seq = stored.seq
            return event
        return stored

    async def put_before(self, run: RunInfo, last_key: str, key: str, event: LogEvent) -> bool:
        """Add an event once per key, unless the log has `last_key`."""
        append = TemporalAppend(run.id, run.tenant_id, [event], keys=[key], unless_key=last_key)
        return await self.add(append) or await self._events.with_key(run.id, key) is not None

    async def is_under_way(self, run_id: str, end_key: str, worker_id: int | None) -> bool:
        """Whether an attempt has yet to end, and the worker that began it is still alive."""
        return bool(await self._db.fetchval(_IS_UNDER_WAY, run_id, end_key, worker_id))

    async def add(self, append: TemporalAppend) -> bool:
        """False if it was refused."""
        append.fencing_token, append.ends = 0, append.status in FINAL_STATUSES
        append.is_snapshot = any(e.type == SnapshotTaken.type for e in append.events[-1:])
        with suppress(asyncpg.UniqueViolationError):  # another process won with the same key
            return await self.commits.submit(append) is not None
        return False
