"""An index over a log's steps, so that a page of them costs the same however long the log is.

No append writes to it. A reader first brings it up to date, and so does whichever worker has
written a long stretch of the log, which bounds what a reader finds left to do. A reader that cannot
write, because the database is read-only or the run is locked, goes through the whole log instead.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from contextlib import suppress
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple, TypeAlias

import msgspec

from highway_engine.core.errors import Unavailable
from highway_engine.core.events import NO_TIME, LogEvent, StepCompleted, StepStarted
from highway_engine.core.step_state import STEP_TYPES, StepState, StepStatus, step_id_of
from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Connection, Database, Row
from highway_engine.store.log.writer import Append, LogWriter

STRETCH_EVENTS = 5000

_PROGRESS = """
select last_seq, coalesce(through, 0) as through, counts
from runs left join step_counts on run_id = id where id = $1
"""

_LAST_SEQ = "select last_seq from runs where id = $1"

# During a restore, a run's row may have come before its events.
_LOCK = """
insert into step_counts as c (run_id)
select id from runs
where id = $1 and (select set_lock_timeout()) and not exists (select from unhandled_restore)
for key share skip locked
on conflict (run_id) do update set through = c.through returning through, counts
"""

# An input or an output may be large, and says nothing about a step's status.
_EVENTS = """
select seq, type, name, case when type <> all($5) then payload end as payload
from events where run_id = $1 and seq > $2 and seq <= $3 and type = any($4) order by seq
"""
_PLAIN_TYPES: dict[str, StepStatus] = {StepStarted.type: "running", StepCompleted.type: "succeeded"}

_KNOWN = """
select s.* from unnest($2::bigint[]) as wanted (digest), lateral (
    select digest, number, status from steps where run_id = $1 and digest = wanted.digest offset 0
) s
"""

_WRITE = """
with counted as (update step_counts set through = $2, counts = $3 where run_id = $1)
insert into steps as s
select $1, * from json_to_recordset($4) as (digest bigint, number int, status text, seqs bigint[])
on conflict (run_id, digest) do update set status = excluded.status, seqs = s.seqs || excluded.seqs
"""

_PAGE = "select seqs from steps where run_id = $1 and number >= $2 and number < $2 + $3::bigint"

# Nearly all steps succeed, so only the others are in `steps_by_status`. Counting those that come
# before each end of the page gives its range of numbers.
_SUCCEEDED = """
with others as materialized (
    select number + 1 - row_number() over (order by number) as succeeded_before
    from (select number from steps where run_id = $1 and status <> 'succeeded' offset 0) s
)
select seqs from steps where run_id = $1 and status = 'succeeded'
    and number >= $2::bigint + (select count(*) from others where succeeded_before <= $2)
    and number < $2 + $3::bigint + (select count(*) from others where succeeded_before < $2 + $3)
"""

# With a range of statuses, only `steps_by_status` has this order.
_WITH_STATUS = """
select seqs from steps where run_id = $1 and status between $4 and $4 and status <> 'succeeded'
order by status, number offset $2 limit $3
"""


_Change: TypeAlias = tuple[int, str, int, StepStatus]
"""An event's `seq` and type, its step's digest, and that step's new status."""


class StepPage(NamedTuple):
    counts: Counter[StepStatus]
    """Of all the run's steps."""
    seqs: list[int]
    """Of the events of the page's steps."""


class _Entry(msgspec.Struct, gc=False):
    """A row of `steps`, with only the events that are new to it."""

    digest: int
    number: int
    status: StepStatus
    seqs: list[int]


class StepIndex:
    """Callers must have checked that the run belongs to their tenant."""

    def __init__(self, db: Database, log: LogWriter) -> None:
        self._db = db
        self._log = log
        self._grown: set[str] = set()
        self._has_work = asyncio.Event()

    async def run(self) -> None:
        """Index each log to which this process adds the end of a stretch."""
        self._log.observers.append(self._notice)
        try:
            while await self._has_work.wait():
                self._has_work.clear()
                while self._grown:
                    await self._update(self._grown.pop())
        finally:
            self._log.observers.remove(self._notice)

    async def page(
        self, run_id: str, offset: int, limit: int, status: StepStatus | None
    ) -> StepPage:
        if (counts := await self._update(run_id)) is None:
            entries = await self._from_whole_log(run_id)
            wanted = [entry.seqs for entry in entries if status in (None, entry.status)]
            counts = Counter(entry.status for entry in entries)
            return StepPage(counts, sorted(chain(*wanted[offset : offset + limit])))
        if status is None:
            rows = await self._db.fetch(_PAGE, run_id, min(offset, 2**31 - 1), limit)
        elif status == "succeeded":
            rows = await self._db.fetch(_SUCCEEDED, run_id, offset, limit)
        else:
            rows = await self._db.fetch(_WITH_STATUS, run_id, offset, limit, status)
        return StepPage(counts, sorted(chain(*[row["seqs"] for row in rows])))

    async def step(self, run_id: str, step_id: str) -> list[int]:
        """The `seq` of each of a step's events. It is empty too if the index cannot tell."""
        if await self._update(run_id) is None:
            return []
        sql = "select seqs from steps where run_id = $1 and digest = $2"
        return await self._db.fetchval(sql, run_id, _digest(step_id)) or []

    def _notice(self, append: Append) -> None:
        if append.events[-1].seq % STRETCH_EVENTS < len(append.events):
            self._grown.add(append.run_id)
            self._has_work.set()

    async def _update(self, run_id: str) -> Counter[StepStatus] | None:
        """Index all that the log holds now, and count its steps. None if it cannot be written."""
        with suppress(Unavailable):
            progress = await self._db.fetchrow(_PROGRESS, run_id)
            end = progress["last_seq"] if progress else 0
            # A failover may shorten the log meanwhile.
            while progress and progress["through"] < min(end, progress["last_seq"]):
                progress = await when_unlocked(run_id, self._add_stretch, run_id)
            return _read_counts(progress["counts"]) if progress else None
        return None

    async def _add_stretch(self, run_id: str) -> Row | None:
        """The progress afterwards, or None if the run is locked or deleted."""
        async with self._db.transaction() as db:
            if (progress := await db.fetchrow(_LOCK, run_id)) is None:
                return None
            after, counts = progress["through"], _read_counts(progress["counts"])
            through = min(after + STRETCH_EVENTS, await db.fetchval(_LAST_SEQ, run_id))
            changes = await _changes(db, run_id, after, through)
            known = await db.fetch(_KNOWN, run_id, {digest for _, _, digest, _ in changes})
            entries = {row["digest"]: _Entry(**row, seqs=[]) for row in known}
            _apply(changes, entries, counts)
            encoded = map(msgspec.json.encode, (counts, list(entries.values())))
            await db.execute(_WRITE, run_id, through, *encoded)
            return await db.fetchrow(_PROGRESS, run_id)

    async def _from_whole_log(self, run_id: str) -> list[_Entry]:
        entries: dict[int, _Entry] = {}
        counts = Counter[StepStatus]()
        for after in range(0, await self._db.fetchval(_LAST_SEQ, run_id) or 0, STRETCH_EVENTS):
            changes = await _changes(self._db, run_id, after, after + STRETCH_EVENTS)
            _apply(changes, entries, counts)
        return list(entries.values())


async def _changes(
    db: Database | Connection, run_id: str, after: int, through: int
) -> list[_Change]:
    rows = await db.fetch(_EVENTS, run_id, after, through, STEP_TYPES, list(_PLAIN_TYPES))
    return [(row["seq"], row["type"], *_change(row)) for row in rows]


def _apply(changes: list[_Change], entries: dict[int, _Entry], counts: Counter[StepStatus]) -> None:
    """`entries` must have each changed step that began earlier."""
    total = counts.total()
    for seq, type, digest, status in changes:
        if entry := entries.get(digest):
            counts[entry.status] -= 1
            entry.status = status
            entry.seqs.append(seq)
        elif type == StepStarted.type:
            entries[digest] = _Entry(digest, total, status, [seq])
            total += 1
        else:  # it was cancelled before it began
            continue
        counts[status] += 1


def _change(row: Row) -> tuple[int, StepStatus]:
    """The step that an event is about, and its status, which its last event decides."""
    if row["payload"] is None:
        return _digest(row["name"]), _PLAIN_TYPES[row["type"]]
    event, state = LogEvent(row["type"], row["payload"], NO_TIME, row["name"]), StepState()
    state.apply(event)
    return _digest(step_id_of(event)), state.status


def _read_counts(stored: bytes | None) -> Counter[StepStatus]:
    return Counter(msgspec.json.decode(stored or b"{}"))


def _digest(step_id: str) -> int:
    return int.from_bytes(blake2b(step_id.encode(), digest_size=8).digest(), signed=True)
