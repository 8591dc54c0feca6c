"""Writing logs. Every change to a run goes through the two statements here."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Protocol

import msgspec
from msgspec.structs import astuple, replace

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import Entry, EventType
from highway_engine.core.limits import MAX_QUEUED_MESSAGES
from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.database import IS, Connection, Database
from highway_engine.store.doorbell import WORK, Doorbell
from highway_engine.store.feed import Feed
from highway_engine.store.group_commit import GroupCommit
from highway_engine.store.locks import LOCK_TIMEOUT, locked_runs
from highway_engine.store.ownership import Claim
from highway_engine.store.sources import Source, is_current

# A plan made while `runs` was small would scan it for ever after, and lock rows out of order.
WRITER_SETTINGS = """
set enable_seqscan = off; set enable_hashjoin = off; set enable_mergejoin = off;
set enable_bitmapscan = off; set plan_cache_mode = force_generic_plan
"""

_CREATE = f"""
with asked as (
    select a.*, (select id from workers where id = a.taker) as owner from unnest(
        $1::uuid[], $2::text[], $3::text[], $4::uuid[], $5::uuid[], $6::uuid[], $7::text[],
        $8::timestamptz[], $9::json[], $10::int[]
    ) as a (
        id, tenant_id, workflow_name, definition_id, parent_id, root_id, runtime, at, payload, taker
    )
), created as (
    insert into runs (
        id, tenant_id, workflow_name, definition_id, parent_id, root_id, runtime,
        created_at, updated_at, due_at, owner, epoch, status
    )
    select id, tenant_id, workflow_name, definition_id, parent_id, root_id, runtime, at, at,
        least(at, now()), owner, (owner is not null)::int,
        case when owner is null then 'pending' else 'running' end
    from asked
    where {LOCK_TIMEOUT}
        and (parent_id is null or (select ended_at is null from runs where id = asked.parent_id))
    on conflict (id) do nothing
    returning id, owner
), started as (
    insert into events (run_id, seq, at, type, payload)
    select id, 1, at, 'workflow_started', payload from asked where id in (select id from created)
)
select id::text, owner from created
"""

# Entries travel in arrays beside their appends, as PostgreSQL cannot take apart JSON with a NUL.
# An append has those from `first` to `last`. The limit only tells the planner how many there are.
APPENDS = """(
    select *, last - first + 1 as count, ($5::timestamptz[])[last] as at
    from json_to_recordset($1) as (
        run_id uuid, status text, current_step text, key text, queued int, first int, last int, {}
    ) limit $2
)"""

INSERT_ENTRIES = """
insert into events (run_id, epoch, key, seq, type, name, at, payload)
select id, epoch, key, generate_series(last_seq - count + 1, last_seq),
    unnest(($3::text[])[first:last]), unnest(($4::text[])[first:last]),
    unnest(($5::timestamptz[])[first:last]), unnest(($6::json[])[first:last])
from accepted
"""

# Times are slow to decode, so a row leaves out those that the caller has already.
TIMES = """nullif(previous_at, seen_at),
    case when row_number() over () = 1 then pg_postmaster_start_time() end"""

# After a failover a log may lack what its writer has read, or have other entries in its place.
STILL_SEEN = """(a.seen_at is null or a.seen_at = r.updated_at
    or a.seen_at = (select at from events where run_id = r.id and seq = a.seen))"""

_ASKED = APPENDS.format("""
    tenant_id text, only_if text, healthy bool, source json,
    epoch int, seen bigint, seen_at timestamptz, due_at timestamptz, release bool,
    replay_from bigint
""")

# The source is read as of the statement's start. So the log must be unchanged since then too, or
# a write that waited for its lock could land behind one of the source's successor.
_SOURCE_HOLDS = (
    is_current("(source->>'run_id')::uuid", "(source->>'epoch')::int", "source->>'end_key'")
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
        current_step = case when a.epoch is null then r.current_step else a.current_step end,
        updated_at = case when a.count = 0 then r.updated_at else a.at end,
        previous_at = r.updated_at,
        ended_at = coalesce(r.ended_at, case
            when a.status in ('completed', 'failed', 'cancelled') then a.at end),
        due_at = case
            when a.epoch is null or r.last_seq > a.seen then least(r.due_at, a.at, now())
            else a.due_at end,
        owner = case when a.release then null else r.owner end,
        crashes = case when a.healthy then 0 else r.crashes end,
        replay_from = coalesce(a.replay_from, r.replay_from),
        queued = r.queued + coalesce(a.queued, 0)
    from {_ASKED} a
    where r.id = a.run_id and r.tenant_id {IS} a.tenant_id and {LOCK_TIMEOUT}
        and (r.ended_at is null or a.count = 0)
        and (a.epoch is null or (r.epoch = a.epoch and r.barrier_seq <= a.seen))
        and {STILL_SEEN}
        and (a.only_if is null or r.status = any(string_to_array(a.only_if, ' ')))
        and (a.key is null or not exists (select from events where run_id = r.id and key = a.key))
        and (a.queued is null or a.queued < 0 or r.queued < {MAX_QUEUED_MESSAGES})
        and (a.source is null or {_SOURCE_HOLDS})
    returning r.id, r.last_seq, r.previous_at, r.claim_at,
        a.seen_at, a.epoch, a.key, a.first, a.last, a.count
), written as ({INSERT_ENTRIES})
select id::text, last_seq, coalesce(claim_at <= now(), false), {TIMES} from accepted
"""

# Nobody is blocked on these, so they can share a ring of the doorbell with what comes next.
_UNHURRIED = frozenset(
    {
        EventType.STEP_STARTED,
        EventType.STEP_COMPLETED,
        EventType.WAIT_STARTED,
        EventType.WAIT_COMPLETED,
        EventType.VARIABLE_SET,
    }
)


class NewRun(msgspec.Struct):
    run: RunInfo
    runtime: str
    started: Entry

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def tenant_id(self) -> str:
        return self.run.tenant_id

    @property
    def size(self) -> int:
        return len(self.started.data)


class Taker(Protocol):
    """A worker in this process, which may own a run from its creation and so need not claim it."""

    def offer(self, batch: list[NewRun]) -> list[int | None]:
        """Its id, for each run that it would claim."""

    def take(self, worker_id: int, claim: Claim) -> None: ...

    def doubt(self) -> None:
        """An answer was lost, so it may own runs that it was not told of."""


class Append(msgspec.Struct, gc=False, omit_defaults=True):
    """Entries for one log and the change to its run, applied together or not at all."""

    run_id: str
    tenant_id: str
    entries: list[Entry] = []
    key: str | None = None
    """Refuse if an earlier write had this key. It is for a write of one entry."""
    only_if: str | None = None
    """Refuse unless the run has one of these statuses, which spaces separate."""
    status: Status | None = None
    healthy: bool = False
    """Forget the crashes so far."""
    queued: int = 0
    """Places taken in the inbox, less those freed."""
    source: Source | None = None
    """Refuse if this is over, or if another write to the log comes between."""

    # Only the run's owner sets the rest.
    epoch: int | None = None
    seen: int | None = None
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
        for entry in self.entries:
            size += len(entry.data)
        return size


def _parameters(batch: Sequence[Append]) -> tuple[object, ...]:
    appends = []
    entries: list[Entry] = []
    for append in batch:
        first = len(entries) + 1
        entries += append.entries
        appends.append(replace(append, entries=[], first=first, last=len(entries)))
    return (
        msgspec.json.encode(appends),
        len(appends),
        [entry.type for entry in entries],
        [entry.name for entry in entries],
        [entry.at for entry in entries],
        [entry.data for entry in entries],
    )


class Receipt(msgspec.Struct, gc=False):
    last_seq: int
    needs_worker: bool
    previous_at: datetime | None
    """The time of the entry before those that were written."""


class Log:
    def __init__(self, writer: Database, feed: Feed, doorbell: Doorbell) -> None:
        self._writer = writer
        self._feed = feed
        self._doorbell = doorbell
        self.observers: list[Callable[[Append], None]] = []
        self.on_answer: Callable[[datetime | None], None] = lambda server: None
        """Is given the start time of the server that took a write, or None if none answered."""
        self.taker: Taker | None = None
        self.creating = asyncio.Lock()
        """Held while the taker may own runs that it has not been told of."""
        self._creations = GroupCommit(self._create_all, partial(locked_runs, writer))
        self._appends: GroupCommit[Append, Receipt | None] = GroupCommit(
            partial(self.commit, _APPEND), partial(locked_runs, writer)
        )

    async def run(self) -> None:
        await asyncio.gather(self._creations.run(), self._appends.run())

    def create(self, new: NewRun) -> asyncio.Future[bool]:
        """Resolves to False if the run exists already, or its parent has ended."""
        return self._creations.submit(new)

    def append(self, append: Append) -> asyncio.Future[Receipt | None]:
        """Resolves once committed, or to None if refused."""
        return self._appends.submit(append)

    async def behind_held_appends(self, run_id: str) -> None:
        """Wait for the appends that a lock is holding up, so that a `write` overtakes none."""
        await self._appends.behind_held_writes(run_id)

    async def write(self, db: Database | Connection, batch: list[Append]) -> list[Receipt | None]:
        """Append within the caller's transaction, which belongs in `when_unlocked`.

        The caller announces it after the commit.
        """
        return await self._execute(db, _APPEND, batch)

    async def commit(self, statement: str, batch: Sequence[Append]) -> list[Receipt | None]:
        """For a statement that is made of APPENDS and INSERT_ENTRIES, and answers like _APPEND."""
        receipts = await self._execute(self._writer, statement, batch)
        for append, receipt in zip(batch, receipts, strict=True):
            if receipt:
                self.announce(append, receipt)
        return receipts

    async def _execute(
        self, db: Database | Connection, statement: str, batch: Sequence[Append]
    ) -> list[Receipt | None]:
        try:
            accepted = await db.fetch(statement, *_parameters(batch))
        except Unavailable:
            self.on_answer(None)
            raise
        if accepted:
            self.on_answer(accepted[0][4])
        rows = {row[0]: row for row in accepted}
        return [
            Receipt(row[1], row[2], row[3] or append.seen_at)
            if (row := rows.get(append.run_id))
            else None
            for append in batch
        ]

    def announce(self, append: Append, receipt: Receipt) -> None:
        if receipt.needs_worker:
            self._doorbell.ring(WORK)
        if append.entries:
            urgent = False
            for seq, entry in enumerate(append.entries, receipt.last_seq - len(append.entries) + 1):
                entry.seq, entry.epoch = seq, append.epoch
                urgent = urgent or entry.type not in _UNHURRIED
            self._feed.publish(append.run_id, append.entries, receipt.previous_at)
            self._doorbell.ring(append.run_id, urgent=urgent)
            for observe in self.observers:
                observe(append)

    async def _create_all(self, batch: list[NewRun]) -> list[bool]:
        async with self.creating:
            takers = self.taker.offer(batch) if self.taker else [None] * len(batch)
            rows = [
                (*astuple(new.run), new.runtime, new.started.at, new.started.data) for new in batch
            ]
            try:
                created = await self._writer.fetch(_CREATE, *zip(*rows, strict=True), takers)
            except Unavailable:
                if self.taker:
                    self.taker.doubt()
                raise
            owners = {row[0]: row[1] for row in created}
            for new in batch:
                if self.taker and (owner := owners.get(new.run_id)):
                    self.taker.take(owner, Claim(new.run, replace(new.started, seq=1)))
        if None in owners.values():
            self._doorbell.ring(WORK)
        return [new.run_id in owners for new in batch]
