"""Writing logs. Every change to a run goes through the two statements here."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Unavailable
from highway_engine.core.events import NO_TIME, EventType, LogEvent
from highway_engine.core.limits import MAX_QUEUED_MESSAGES
from highway_engine.core.runs import Status
from highway_engine.store.database.group_commit import GroupCommit
from highway_engine.store.database.locks import LOCK_TIMEOUT, locked_runs
from highway_engine.store.database.notifier import WORK, Notifier
from highway_engine.store.database.pool import IS, Connection, Database
from highway_engine.store.log.feed import Feed
from highway_engine.store.log.fences import Fence, is_current

# A plan made while `runs` was small would scan it for ever after, and lock rows out of order.
WRITER_SETTINGS = """
set enable_seqscan = off; set enable_hashjoin = off; set enable_mergejoin = off;
set enable_bitmapscan = off; set plan_cache_mode = force_generic_plan
"""

# Events travel in arrays beside their appends, as PostgreSQL cannot take apart JSON with a NUL.
# An append has those from `first` to `last`. The limit only tells the planner how many there are.
APPENDS = """(
    select *, last - first + 1 as count, ($5::timestamptz[])[last] as at
    from json_to_recordset($1) as (
        run_id uuid, status text, current_step text, key text, queued int, first int, last int, {}
    ) limit $2
)"""

INSERT_ENTRIES = """
insert into events (run_id, epoch, key, seq, type, name, at, payload)
select id, fencing_token, key, generate_series(last_seq - count + 1, last_seq),
    unnest(($3::text[])[first:last]), unnest(($4::text[])[first:last]),
    unnest(($5::timestamptz[])[first:last]), unnest(($6::json[])[first:last])
from accepted
"""

# After a failover a log may lack what its writer has read, or have other events in its place.
STILL_SEEN = """(a.seen_at is null or a.seen_at = r.updated_at
    or a.seen_at = (select at from events where run_id = r.id and seq = a.seen_seq))"""

_ASKED = APPENDS.format("""
    tenant_id text, only_if text, resets_crashes bool, source json,
    fencing_token int, seen_seq bigint, seen_at timestamptz, due_at timestamptz, release bool,
    replay_from bigint
""")

# The source is read as of the statement's start. So the log must be unchanged since then too, or
# a write that waited for its lock could land behind one of the source's successor.
_SOURCE_HOLDS = (
    is_current("(source->>'run_id')::uuid", "(source->>'fencing_token')::int", "source->>'end_key'")
    + " and r.last_seq = (select last_seq from runs where id = a.run_id)"
)

# A run is made due by the earlier of two clocks, in case the database's has stepped ahead.
#
# The row lock on `runs` orders all writers of a log, in every process.
#
# An owner's write needs its epoch, so a worker that was taken over matches no row. It also needs
# to have seen the barrier, which its own last write raised: a commit whose answer was lost cannot
# be applied twice, and nothing can follow a pause in ignorance of it.
_APPEND = f"""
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
        due_at = case
            when a.fencing_token is null or r.last_seq > a.seen_seq
                then least(r.due_at, a.at, now())
            else a.due_at end,
        owner = case when a.release then null else r.owner end,
        crashes = case when a.resets_crashes then 0 else r.crashes end,
        replay_from = coalesce(a.replay_from, r.replay_from),
        queued = r.queued + coalesce(a.queued, 0)
    from {_ASKED} a
    where r.id = a.run_id and r.tenant_id {IS} a.tenant_id and {LOCK_TIMEOUT}
        and (r.ended_at is null or a.count = 0)
        and (a.fencing_token is null or (r.epoch = a.fencing_token and r.barrier_seq <= a.seen_seq))
        and {STILL_SEEN}
        and (a.only_if is null or r.status = any(string_to_array(a.only_if, ' ')))
        and (a.key is null or not exists (select from events where run_id = r.id and key = a.key))
        and (a.queued is null or a.queued < 0 or r.queued < {MAX_QUEUED_MESSAGES})
        and (a.source is null or {_SOURCE_HOLDS})
    returning r.id, r.last_seq, r.previous_at, r.claim_at,
        a.fencing_token, a.key, a.first, a.last, a.count
), written as ({INSERT_ENTRIES})
select id::text, last_seq, coalesce(claim_at <= now(), false), previous_at,
    pg_postmaster_start_time()
from accepted
"""

# Nobody is blocked on these, so they can share a ring of the notifier with what comes next.
_UNHURRIED = frozenset(
    {
        EventType.STEP_STARTED,
        EventType.STEP_COMPLETED,
        EventType.WAIT_STARTED,
        EventType.WAIT_COMPLETED,
        EventType.VARIABLE_SET,
    }
)


class Append(msgspec.Struct, gc=False, omit_defaults=True):
    """Events for one log and the change to its run, applied together or not at all."""

    run_id: str
    tenant_id: str
    events: list[LogEvent] = []
    key: str | None = None
    """Refuse if an earlier write had this key. It is for a write of one event."""
    only_if: str | None = None
    """Refuse unless the run has one of these statuses, which spaces separate."""
    status: Status | None = None
    resets_crashes: bool = False
    """Forget the crashes so far."""
    queued: int = 0
    """Places taken in the inbox, less those freed."""
    source: Fence | None = None
    """Refuse if this is over, or if another write to the log comes between."""

    # Only the run's owner sets the rest.
    fencing_token: int | None = None
    seen_seq: int | None = None
    seen_at: datetime | None = None
    current_step: str | None = None
    due_at: datetime | None = None
    release: bool = False
    replay_from: int | None = None

    # Only `_parameters` sets these.
    first: int | None = None
    last: int | None = None

    @property
    def size(self) -> int:
        size = 0
        for event in self.events:
            size += len(event.data)
        return size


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
    def __init__(self, writer: Database, feed: Feed, notifier: Notifier, clock: Clock) -> None:
        self._writer = writer
        self._feed = feed
        self._notifier = notifier
        self._clock = clock
        self.observers: list[Callable[[Append], None]] = []
        self.on_answer: Callable[[datetime | None], None] = lambda server: None
        """Is given the start time of the server that took a write, or None if none answered."""
        self._appends: GroupCommit[Append, AppendResult | None] = GroupCommit(
            partial(self.commit, _APPEND), partial(locked_runs, writer)
        )

    async def run(self) -> None:
        await self._appends.run()

    def append(self, append: Append) -> asyncio.Future[AppendResult | None]:
        """Resolves once committed, or to None if refused."""
        return self._appends.submit(append)

    async def behind_held_appends(self, run_id: str) -> None:
        """Wait for the appends that a lock is holding up, so that a `write` overtakes none."""
        await self._appends.behind_held_writes(run_id)

    async def write(
        self, db: Database | Connection, batch: list[Append]
    ) -> list[AppendResult | None]:
        """Append within the caller's transaction, which belongs in `when_unlocked`.

        The caller announces it after the commit.
        """
        return await self._execute(db, _APPEND, batch)

    async def commit(self, statement: str, batch: Sequence[Append]) -> list[AppendResult | None]:
        """For a statement that is made of APPENDS and INSERT_ENTRIES, and answers like _APPEND."""
        receipts = await self._execute(self._writer, statement, batch)
        for append, receipt in zip(batch, receipts, strict=True):
            if receipt:
                self.announce(append, receipt)
        return receipts

    async def _execute(
        self, db: Database | Connection, statement: str, batch: Sequence[Append]
    ) -> list[AppendResult | None]:
        try:
            accepted = await db.fetch(statement, *_parameters(batch, self._clock))
        except Unavailable:
            self.on_answer(None)
            raise
        if accepted:
            self.on_answer(accepted[0][4])
        receipts = {row[0]: AppendResult(row[1], row[2], row[3]) for row in accepted}
        return [receipts.get(append.run_id) for append in batch]

    def announce(self, append: Append, receipt: AppendResult) -> None:
        if receipt.needs_worker:
            self._notifier.notify(WORK)
        if append.events:
            urgent = False
            for seq, event in enumerate(append.events, receipt.last_seq - len(append.events) + 1):
                event.seq, event.fencing_token = seq, append.fencing_token
                urgent = urgent or event.type not in _UNHURRIED
            self._feed.publish(append.run_id, append.events, receipt.previous_at)
            self._notifier.notify(append.run_id, urgent=urgent)
            for observe in self.observers:
                observe(append)
