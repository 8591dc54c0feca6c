"""Stores finished replies compactly, in the background. Readers get the same events as before.

Consecutive deltas become one row (`packs.py`). And the reply's text stays only in its
`message_completed`: the pack, the model step's output and the update's reply refer to it there.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from highway_engine.chat.events import MessageCompleted
from highway_engine.core.errors import Unavailable
from highway_engine.core.events import LogEvent
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.log.packs import joined_deltas, pack
from highway_engine.store.log.reader import event_of, events_of

SETTLE_SECONDS = 2.0
"""By then a reply's followers have its deltas, and the rest of its turn is in the log."""
PACK_DELTAS = 1000
"""A reader that wants one delta must decode its whole pack, so a long reply has several."""

_INTERVAL_SECONDS = 1.0
_BATCH_REPLIES = 40
_NEARBY_EVENTS = 10
_MAX_REPEAT_BYTES = 2**20
_MIN_SHARED_BYTES = 64  # a reference takes about 40

_ANY_DUE = """
select from uncompacted_replies where queued_at <= now() - make_interval(secs => $1)
    and not exists (select from workers where not reads_packs) limit 1
"""

# A batch is tiny beside the log, whatever the statistics say.
_ONLY_LOOKUPS = """
set local enable_hashjoin = off; set local enable_mergejoin = off; set local enable_bitmapscan = off
"""

# A batch has one reply of a run, since two may have deltas in the same pack. The row lock keeps
# the run from being deleted, and the advisory one keeps other workers off it. Neither delays an
# append.
_TAKE = """
with due as (
    select * from uncompacted_replies where queued_at <= now() - make_interval(secs => $1)
    limit $2 for update skip locked
)
select q.run_id, q.first_seq, e.type, e.payload, e.at, e.name, e.seq, e.epoch
from (select distinct on (run_id) * from due order by run_id, seq) q,
    lateral (select id from runs where id = q.run_id for key share skip locked) r,
    lateral (select * from events where run_id = q.run_id and seq = q.seq offset 0) e
where pg_try_advisory_xact_lock(hashtextextended('compaction/' || r.id, 0))
"""

# Packs between a reply's deltas hold those of replies that streamed at the same time.
_DELTAS = """
select number - 1 as index, type, whole_payload(id, seq, payload, shared_text) as payload, at, name,
    seq, epoch, first_seq
from unnest($1::uuid[], $2::text[], $3::bigint[], $4::bigint[])
    with ordinality as reply (id, message_id, first, last, number),
lateral (
    select * from events
    where run_id = id and seq >= first and seq < last
        and type = 'message_delta' and (name = message_id or first_seq is not null)
    order by seq limit $5
) e order by number, seq
"""

# A model's step ends just before its message, and an update is answered just after it.
_REPEATS = """
select number - 1 as index, type, payload, at, name, seq, epoch
from unnest($1::uuid[], $2::bigint[]) with ordinality as reply (id, last, number), lateral (
    select * from events where run_id = id and seq between last - $3 and last + $3
        and type in ('step_completed', 'update_replied') and shared_text is null and size < $4
    offset 0
) e
"""

# A pack is its last delta's row, updated, so no trigger takes it for a new event.
_REWRITE = """
with changed as (
    select * from unnest($1::uuid[], $2::bigint[], $3::bigint[], $4::json[], $5::text[])
        as changed (run_id, seq, first_seq, payload, shared_text)
), packed as (
    delete from events e using changed c
    where e.run_id = c.run_id and e.seq >= c.first_seq and e.seq < c.seq
)
update events e set first_seq = c.first_seq, payload = c.payload,
    shared_text = c.shared_text::int[],
    name = case when c.first_seq is null then e.name end,
    key = case when c.first_seq is null then e.key end
from changed c where e.run_id = c.run_id and e.seq = c.seq
"""

_ADVANCE = """
with reply as (
    select * from unnest($1::uuid[], $2::bigint[], $3::bigint[]) as reply (run_id, seq, rest)
), done as (
    delete from uncompacted_replies q using reply r
    where q.run_id = r.run_id and q.seq = r.seq and rest is null
)
update uncompacted_replies q set first_seq = rest from reply r
where q.run_id = r.run_id and q.seq = r.seq and rest is not null
"""


class _Change(NamedTuple):
    """What a row of the log becomes."""

    seq: int
    first_seq: int | None
    payload: bytes
    shared_text: str | None = None


class Compactor:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            with suppress(Unavailable):
                began = time.monotonic()
                while await self.compact_batch():
                    await asyncio.sleep(time.monotonic() - began)  # so a backlog starves no run
                    began = time.monotonic()

    async def compact_batch(self, settle_seconds: float = SETTLE_SECONDS) -> bool:
        """Compact some of the queued replies, in one transaction. False if there were none."""
        if not await self._db.fetch(_ANY_DUE, settle_seconds):
            return False
        async with self._db.transaction() as db:
            if not (replies := await db.fetch(_TAKE, settle_seconds, _BATCH_REPLIES)):
                return False
            await db.execute(_ONLY_LOOKUPS)
            run_ids, ids, firsts, lasts = (
                [reply[column] for reply in replies]
                for column in ("run_id", "name", "first_seq", "seq")
            )
            deltas = _by_index(await db.fetch(_DELTAS, run_ids, ids, firsts, lasts, PACK_DELTAS))
            nearby = run_ids, lasts, _NEARBY_EVENTS, _MAX_REPEAT_BYTES
            repeats = _by_index(await db.fetch(_REPEATS, *nearby))
            changes, rests = [], []
            for index, reply in enumerate(replies):
                rows = deltas[index]
                changes += [
                    (reply["run_id"], *change)
                    for change in _changes(event_of(reply), rows, repeats[index])
                ]
                rests.append(rows[-1]["seq"] + 1 if len(rows) == PACK_DELTAS else None)
                await asyncio.sleep(0)
            if changes:
                await db.execute(_REWRITE, *zip(*changes, strict=True))
            await db.execute(_ADVANCE, run_ids, lasts, rests)
        return True


def _by_index(rows: list[Row]) -> dict[int, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["index"]].append(row)
    return grouped


def _changes(ending: LogEvent, deltas: list[Row], repeats: list[Row]) -> Iterator[_Change]:
    message = ending.read_if(MessageCompleted)  # or else the reply was discarded
    for events in _neighbours(deltas):
        change = _Change(events[-1].seq, events[0].seq, pack(events))
        for delta in joined_deltas(change.payload) if message else ():
            if (delta.message_id, delta.channel) == (ending.name, "text"):
                change = _sharing(change, delta.text.strip(), ending) or change
                break
        yield change
    for row in repeats:
        whole = _Change(row["seq"], None, row["payload"])
        if message and (shorter := _sharing(whole, message.content, ending)):
            yield shorter


def _neighbours(rows: list[Row]) -> Iterator[list[LogEvent]]:
    """The deltas for each new pack. A row is never divided, and a lone pack stays as it is."""
    events: list[LogEvent] = []
    is_new = False
    for row in rows:
        more = list(events_of(row))
        if events and (
            more[0].seq != events[-1].seq + 1
            or more[0].fencing_token != events[-1].fencing_token
            or len(events) + len(more) > PACK_DELTAS
        ):
            if is_new:
                yield events
            events, is_new = [], False
        is_new = is_new or bool(events) or row["first_seq"] is None
        events += more
    if is_new:
        yield events


def _sharing(change: _Change, text: str, message: LogEvent) -> _Change | None:
    """The row without this text, if the message has it too."""
    shared = msgspec.json.encode(text)[1:-1]
    here, there = change.payload.find(shared), message.data.find(shared)
    if len(shared) < _MIN_SHARED_BYTES or here < 0 or there < 0:
        return None
    rest = change.payload[:here] + change.payload[here + len(shared) :]
    try:
        msgspec.json.decode(rest)
    except msgspec.DecodeError:  # the match began or ended inside an escape
        return None
    reference = f"{{{message.seq - change.seq},{there},{len(shared)},{here}}}"
    return change._replace(payload=rest, shared_text=reference)
