"""Takes messages from the queue `unindexed_messages` into titles and the search index.

A turn only adds to the queue. Workers empty it in the background, and a reader first indexes what
is still queued of the runs that it asks about, so it finds all that has been committed.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from operator import itemgetter

import msgspec

from highway_engine.chat.events import ChatRewound, MessageCompleted
from highway_engine.chat.reducer import Conversation
from highway_engine.core.errors import Unavailable
from highway_engine.core.events import LogEvent
from highway_engine.core.grants import SUB_AGENT
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.log.reader import LogReader
from highway_engine.store.search.terms import terms_to_index

TITLE_LENGTH = 80
MAX_TERMS_PER_MESSAGE = 500_000
TERMS_PER_PART = 20_000
"""A change rewrites a whole row of the index, so a long conversation has several."""

_INTERVAL_SECONDS = 1.0
_CATCH_UP_SECONDS = 5.0  # a backlog, as after an upgrade, may take much longer
_BATCH_MESSAGES = 500
_BATCH_BYTES = 2**20

# A run's messages come in order, so whoever indexes one has seen all those before it.
# `offset 0` makes each join a lookup by key: the queue's size changes too fast for its statistics.
_QUEUED = """
select * from (
    select q.run_id::text, q.seq, q.is_rewind, r.created_at, r.workflow_name,
        e.type, e.at, e.payload,
        c.term_count, c.asked_at,
        sum(e.size) over (order by q.run_id, q.seq) - e.size as bytes_before
    from (select * from unindexed_messages order by run_id, seq) q,
        lateral (select * from runs where id = q.run_id offset 0) r,
        lateral (select * from events where run_id = q.run_id and seq = q.seq offset 0) e
        left join lateral (select * from conversations where run_id = q.run_id offset 0) c on true
    where ($1::text is null or r.tenant_id = $1) and ($2::text is null or r.user_id = $2)
        and ($3::uuid[] is null or q.run_id = any($3))
    order by q.run_id, q.seq limit $4
) batch where bytes_before < $5
"""

# Of two processes that index a run at once, the one that has read further wins.
# The time tells a run from a deleted one that had its id. A locked run is left for the next time.
_INDEX = """
with batch as (
    select b.*, r.tenant_id, r.user_id from json_to_recordset($1) as b (
        run_id uuid, created_at timestamptz, last_seq bigint, last_message_at timestamptz,
        term_count bigint, is_whole bool, title text, parts json,
        asked_at timestamptz, answered_at timestamptz
    ), lateral (
        select * from runs where id = b.run_id and created_at = b.created_at
        for key share skip locked
    ) r
), replaced as (
    select array(select run_id from batch where is_whole) as run_ids
), described as (
    insert into conversations as c (
        run_id, title, last_message_at, term_count, last_seq,
        tenant_id, created_at, asked_at, answered_at
    )
    select run_id, title, last_message_at, term_count, last_seq,
        tenant_id, created_at, asked_at, answered_at
    from batch order by run_id
    on conflict (run_id) do update set last_seq = excluded.last_seq,
        last_message_at = excluded.last_message_at, term_count = excluded.term_count,
        asked_at = coalesce(c.asked_at, excluded.asked_at),
        answered_at = coalesce(c.answered_at, excluded.answered_at),
        title = case when c.title is null or c.run_id in (select unnest(run_ids) from replaced)
            then excluded.title else c.title end
    where c.last_seq < excluded.last_seq
    returning run_id
), indexed as (
    insert into search_documents as d (run_id, part, tenant_id, user_id, created_at, terms)
    select run_id, p.key::int, tenant_id, user_id, created_at, array(
        select distinct search_stem(term) from string_to_table(p.value, ' ') term
    ) from described join batch using (run_id), json_each_text(parts) p
    on conflict (run_id, part) do update set terms = case
        when d.run_id in (select unnest(run_ids) from replaced) then excluded.terms
        else d.terms || array(select unnest(excluded.terms) except select unnest(d.terms)) end
), unused_parts as (
    delete from search_documents d using described join batch b using (run_id)
    where b.is_whole and d.run_id = b.run_id and b.parts->d.part::text is null
)
delete from unindexed_messages q using batch b
where q.run_id = b.run_id and q.seq <= b.last_seq
    and (select count(*) from described) >= 0 -- so that those rows are locked first
returning true
"""


class _Addition(msgspec.Struct):
    """What some of a run's messages add to the index."""

    run_id: str
    created_at: datetime
    last_seq: int
    last_message_at: datetime
    term_count: int
    is_whole: bool
    """They are all of its messages, and replace what was indexed."""
    asked_at: datetime | None
    answered_at: datetime | None = None
    title: str | None = None
    parts: dict[int, str] = {}
    """The terms for each part of the conversation, with spaces between."""

    def time_first_reply(self, message: MessageCompleted, at: datetime) -> None:
        if _was_said(message) and not message.imported:
            if message.role == "user":
                self.asked_at = self.asked_at or at
            elif self.asked_at:
                self.answered_at = self.answered_at or at

    def add(self, message: MessageCompleted) -> None:
        if self.title is None and message.role == "user":
            self.title = title_of(message.content)
        if terms := terms_to_index(message.content)[:MAX_TERMS_PER_MESSAGE]:
            part = self.term_count // TERMS_PER_PART
            self.parts[part] = " ".join([self.parts.get(part, ""), *terms]).lstrip()
            self.term_count += len(terms)


class Indexer:
    def __init__(self, db: Database, events: LogReader) -> None:
        self._db = db
        self._events = events

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_INTERVAL_SECONDS)
            with suppress(Unavailable):
                while await self._index_batch(None, None, None):
                    pass

    async def catch_up(
        self, tenant_id: str, user_id: str | None = None, run_ids: Sequence[str] | None = None
    ) -> None:
        """Index the queued messages of a tenant, of one of its users, or of some of its runs."""
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while await self._index_batch(tenant_id, user_id, run_ids) and time.monotonic() < deadline:
            pass

    async def _index_batch(
        self, tenant_id: str | None, user_id: str | None, run_ids: Sequence[str] | None
    ) -> bool:
        """Returns whether there may be more."""
        scope = tenant_id, user_id, run_ids
        rows = await self._db.fetch(_QUEUED, *scope, _BATCH_MESSAGES, _BATCH_BYTES)
        if not rows:
            return False
        by_run = groupby(rows, itemgetter("run_id"))
        additions = [await self._read(list(of_run)) for _, of_run in by_run]
        if not await self._db.fetch(_INDEX, await asyncio.to_thread(_encode, additions)):
            return False
        size = sum(len(row["payload"]) for row in rows)
        return len(rows) == _BATCH_MESSAGES or size >= _BATCH_BYTES

    async def _read(self, rows: list[Row]) -> tuple[_Addition, list[MessageCompleted]]:
        """The messages to index, for one run's rows of the queue."""
        last, is_whole = rows[-1], any(row["is_rewind"] for row in rows)
        run_id, term_count = last["run_id"], 0 if is_whole else last["term_count"] or 0
        addition = _Addition(
            run_id,
            last["created_at"],
            last["seq"],
            last["at"],
            term_count,
            is_whole,
            last["asked_at"],
        )
        if last["workflow_name"] == SUB_AGENT:  # its chat's log has the same messages
            return addition, []
        messages = []
        for row in rows:
            if message := LogEvent(row["type"], row["payload"], row["at"]).read_if(
                MessageCompleted
            ):
                addition.time_first_reply(message, row["at"])
                messages.append(message)
        return addition, await self._transcript(run_id, last["seq"]) if is_whole else messages

    async def _transcript(self, run_id: str, up_to: int) -> list[MessageCompleted]:
        conversation, messages = Conversation(), []
        types = [MessageCompleted.type, ChatRewound.type]
        async for event in self._events.scan(run_id, types=types):
            if event.seq > up_to:
                break
            conversation.apply(event)
            if message := event.read_if(MessageCompleted):
                messages.append(message)
        return [message for message in messages if message.message_id in conversation.messages]


def title_of(text: str) -> str | None:
    """The start of a message, on one line."""
    start = " ".join(text.lstrip()[: 20 * TITLE_LENGTH].replace("\0", " ").split())
    return (start if len(start) <= TITLE_LENGTH else f"{start[: TITLE_LENGTH - 1]}…") or None


def _encode(additions: list[tuple[_Addition, list[MessageCompleted]]]) -> bytes:
    for addition, messages in additions:
        for message in filter(_was_said, messages):
            addition.add(message)
    return msgspec.json.encode([addition for addition, _ in additions])


def _was_said(message: MessageCompleted) -> bool:
    """A search must not reveal what is hidden from the user, such as the text of an error."""
    return message.role in ("user", "assistant") and not (message.background or message.error)
