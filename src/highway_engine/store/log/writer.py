"""Appends to logs, for clients and for the native runtime.

Four other statements write events: those that create a run (`runs/creation.py`), copy a log into
a fork (`runs/forks.py`), append for Temporal (`temporal/writer.py`), and pause every run of a
restored database (`recovery/holds.py`).
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from highway_engine.chat.events import MessageDelta
from highway_engine.core.clock import Clock
from highway_engine.core.errors import Unavailable
from highway_engine.core.events import (
    NO_TIME,
    LogEvent,
    StepCompleted,
    StepStarted,
    VariableSet,
    WaitCompleted,
    WaitStarted,
)
from highway_engine.core.limits import MAX_QUEUED_MESSAGES
from highway_engine.core.runs import Status
from highway_engine.store.database.group_commit import GroupCommit
from highway_engine.store.database.locks import locked_runs
from highway_engine.store.database.notifier import WORK, Notifier
from highway_engine.store.database.pool import Connection, Database, KeptConnection
from highway_engine.store.log.feed import Feed
from highway_engine.store.log.fences import Fence

# Without these, a plan made while `runs` was small would keep scanning it, and would lock rows
# out of order.
WRITER_SETTINGS = """
set enable_seqscan = off; set enable_hashjoin = off; set enable_mergejoin = off;
set enable_bitmapscan = off; set plan_cache_mode = force_generic_plan
"""

# $1 is a batch of `Append`s. Their events come in the arrays $3 to $6, because PostgreSQL cannot
# take apart JSON that has a NUL. The limit only tells the planner how many appends there are.
# The row lock on `runs` orders all writers of a log, in every process.
_APPEND = """
with accepted as (
    update runs r set
        last_seq = r.last_seq + a.count,
        barrier_seq = case
            when a.status is null then r.barrier_seq else r.last_seq + a.count end,
        status = coalesce(a.status, r.status),
        current_step = case
            when a.fencing_token is null then r.current_step else a.current_step end,
        updated_at = case when a.count = 0 then r.updated_at else a.at end,
        previous_at = r.updated_at,
        ended_at = coalesce(r.ended_at, case
            when a.status in ('completed', 'failed', 'cancelled') then a.at end),
        -- The earlier of the two clocks, in case the database's has jumped ahead.
        due_at = case
            when a.fencing_token is null or r.last_seq > a.seen_seq
            then least(r.due_at, a.at, now()) else a.due_at end,
        owner = case when a.release then null else r.owner end,
        crashes = case when a.resets_crashes then 0 else r.crashes end,
        replay_from = coalesce(a.replay_from, r.replay_from),
        queued = r.queued + coalesce(a.queued, 0)
    from (
        select *, last - first + 1 as count, ($5::timestamptz[])[last] as at
        from json_to_recordset($1) as (
            run_id uuid, tenant_id text, first int, last int, key text, only_if text, status text,
            resets_crashes bool, queued int, fence json, fencing_token int, seen_seq bigint,
            seen_at timestamptz, current_step text, due_at timestamptz, release bool,
            replay_from bigint, has_piggyback bool
        ) limit $2
    ) a
    -- No index serves `is not distinct from`, so every plan finds the run by its id.
    where r.id = a.run_id and r.tenant_id is not distinct from a.tenant_id
        and (select set_lock_timeout())
        and (r.ended_at is null or a.count = 0)
        -- A worker that was taken over has an old token. An owner must also have read up to the
        -- barrier, which a command or its own last write has raised. So no step starts after a
        -- pause, and a commit whose reply was lost is not applied twice.
        and (a.fencing_token is null or (r.epoch = a.fencing_token and r.barrier_seq <= a.seen_seq))
        -- After a failover, the log may no longer have the event that the writer read last.
        and (a.seen_at is null or a.seen_at = r.updated_at
            or a.seen_at = (select at from events where run_id = r.id and seq = a.seen_seq))
        -- The owner has numbered the message already, and must not have given up on it since.
        and (a.has_piggyback is null or (r.last_seq = a.seen_seq and r.owner is not null))
        and (a.only_if is null or r.status = any(string_to_array(a.only_if, ' ')))
        and (a.key is null or not exists (select from events where run_id = r.id and key = a.key))
        and (a.queued is null or a.queued < 0 or r.queued < $7)
        -- The fence is read as of the statement's start. So the log must be unchanged since then,
        -- or a write that waited for its lock could follow one by the writer's successor.
        and (a.fence is null or exists (
            select from valid_fence(
                (fence->>'run_id')::uuid, (fence->>'fencing_token')::int, fence->>'end_key'
            )
        ) and r.last_seq = (select last_seq from runs where id = a.run_id))
    returning r.id, r.last_seq, r.previous_at, r.claim_at,
        a.seen_at, a.fencing_token, a.key, a.first, a.last, a.count, a.has_piggyback
), written as (
    insert into events (run_id, epoch, key, seq, type, name, at, payload)
    select id, case when n > 1 or has_piggyback is null then fencing_token end,
        case when n = 1 then key end, last_seq - count + n, type, name, at, payload
    from (
        select *, generate_series(1, count) as n,
            unnest(($3::text[])[first:last]) as type, unnest(($4::text[])[first:last]) as name,
            unnest(($5::timestamptz[])[first:last]) as at,
            unnest(($6::json[])[first:last]) as payload
        from accepted
    ) each_event
)
-- Times are slow to decode, so a row leaves out those that the caller has already.
select id::text, last_seq, coalesce(claim_at <= now(), false) as needs_worker,
    nullif(previous_at, seen_at) as previous_at,
    case when row_number() over () = 1 then pg_postmaster_start_time() end as server
from accepted
"""

# No client waits for these, so their notification can share a NOTIFY with what comes next.
_NOT_URGENT = frozenset(
    {StepStarted.type, StepCompleted.type, WaitStarted.type, WaitCompleted.type, VariableSet.type}
)


class Append(msgspec.Struct, gc=False, omit_defaults=True):
    """Events for one log and the change to its run, applied together or not at all."""

    run_id: str
    tenant_id: str
    events: list[LogEvent] = []
    key: str | None = None
    """Refuse if an earlier append had this key. It is stored with the first event."""
    only_if: str | None = None
    """Refuse unless the run has one of these statuses, which are separated by spaces."""
    status: Status | None = None
    resets_crashes: bool = False
    queued: int = 0
    """The change in the size of the run's inbox."""
    fence: Fence | None = None
    """For a write on behalf of a run. Refuse if it is stale, or if another write comes between."""

    # Only the run's owner sets the rest.
    fencing_token: int | None = None
    seen_seq: int | None = None
    """With `seen_at`, the last event that the owner has read."""
    seen_at: datetime | None = None
    current_step: str | None = None
    due_at: datetime | None = None
    release: bool = False
    replay_from: int | None = None
    has_piggyback: bool = False
    """The first event is a client's message. Refuse unless it comes straight after `seen_seq`."""

    # Where its events are in the statement's arrays. Only `_parameters` sets these.
    first: int | None = None
    last: int | None = None

    @property
    def size(self) -> int:
        size = 0
        for event in self.events:
            size += len(event.data)
        return size


def is_delta(append: Append) -> bool:
    return len(append.events) == 1 and append.events[0].type == MessageDelta.type


def _parameters(batch: Sequence[Append], clock: Clock) -> tuple[object, ...]:
    appends = []
    events: list[LogEvent] = []
    for append in batch:
        first = len(events) + 1
        events += append.events
        appends.append(replace(append, events=[], first=first, last=len(events)))
    for event in events:
        if event.at is NO_TIME:
            event.at = clock.now()
    return (
        msgspec.json.encode(appends),
        len(appends),
        [event.type for event in events],
        [event.name for event in events],
        [event.at for event in events],
        [event.data for event in events],
    )


class AppendResult(msgspec.Struct, gc=False):
    last_seq: int
    needs_worker: bool
    previous_at: datetime | None
    """The time of the event before those that were written."""


class LogWriter:
    def __init__(self, db: Database, feed: Feed, notifier: Notifier, clock: Clock) -> None:
        self._feed = feed
        self._notifier = notifier
        self._clock = clock
        self.observers: list[Callable[[Append], None]] = []
        self.on_answer: Callable[[datetime | None], None] = lambda server: None
        """Called with the start time of the server that took a write, or None if none answered."""
        kept = KeptConnection(db)
        self.commits: GroupCommit[Append, AppendResult | None] = GroupCommit(
            partial(self.write, kept), partial(locked_runs, db), is_delta, self.announce
        )

    def append(self, append: Append) -> asyncio.Future[AppendResult | None]:
        """Resolves once committed, or to None if refused."""
        return self.commits.submit(append)

    async def write(
        self, db: Connection | KeptConnection, batch: list[Append]
    ) -> list[AppendResult | None]:
        """Call `announce` after the commit. A transaction should run inside `when_unlocked`."""
        return await self.execute(db, _APPEND, batch, MAX_QUEUED_MESSAGES)

    async def execute(
        self,
        db: Database | Connection | KeptConnection,
        statement: str,
        batch: Sequence[Append],
        *more: object,
    ) -> list[AppendResult | None]:
        """As `write`, for a statement with the first six parameters and the columns of ours."""
        try:
            accepted = await db.fetch(statement, *_parameters(batch, self._clock), *more)
        except Unavailable:
            self.on_answer(None)
            raise
        if accepted:
            self.on_answer(accepted[0]["server"])
        rows = {row["id"]: row for row in accepted}
        return [
            AppendResult(row["last_seq"], row["needs_worker"], row["previous_at"] or append.seen_at)
            if (row := rows.get(append.run_id))
            else None
            for append in batch
        ]

    def announce(self, append: Append, result: AppendResult | None) -> None:
        """Number the committed events, and tell followers, observers and other processes."""
        if result is None:
            return
        if result.needs_worker:
            self._notifier.notify(WORK)
        if append.events:
            urgent = False
            for seq, event in enumerate(append.events, result.last_seq - len(append.events) + 1):
                event.seq, event.fencing_token = seq, append.fencing_token
                urgent = urgent or event.type not in _NOT_URGENT
            if append.has_piggyback:
                append.events[0].fencing_token = None
            self._feed.publish(append.run_id, append.events, result.previous_at)
            self._notifier.notify(append.run_id, urgent=urgent)
            for observe in self.observers:
                observe(append)
