"""Reads the end of a conversation, at a cost that does not grow with its earlier turns."""

from collections.abc import AsyncIterator

from highway_engine.chat.events import ChatEnded, ChatStarted
from highway_engine.chat.protocol import CHAT_VARIABLES
from highway_engine.chat.reducer import STREAM_TYPES, TURN_TYPES
from highway_engine.core.events import LogEvent
from highway_engine.store.database.pool import Database
from highway_engine.store.log.reader import PAGE_EVENTS, LogReader, event_of

_TYPES = [*TURN_TYPES, ChatStarted.type, ChatEnded.type]

# A turn that waits for an approval is not finished: its tool calls are still open.
# This steps back one row at a time. Asked for the last match, the planner expects few of them, and
# may read and sort the whole log. With no such turn, the answer is 0.
_LAST_FINISHED_TURN = """
with recursive back (seq, ends_turn) as (
    select $2::bigint + 1, false
    union all
    select previous.* from back, lateral (
        select seq, type = 'turn_ended' and not starts_with(payload::text, '{"status":"waiting"')
        from events where (run_id, seq) < ($1, back.seq) and run_id >= $1
        order by run_id desc, seq desc limit 1
    ) previous where not ends_turn
)
select coalesce(min(seq) filter (where ends_turn), 0) from back
"""

# What still matters of the log up to $2: the chat's variables, and any approval that is open.
_OUTLASTING_TURNS = """
select e.* from unnest($3::text[]) as variable (name), lateral (
    select type, payload, at, name, seq, epoch from events
    where run_id = $1 and name = variable.name and type = 'variable_set' and seq <= $2
    order by seq desc limit 1
) e
union all
select e.* from approvals a, lateral (
    select type, payload, at, name, seq, epoch from events
    where run_id = $1 and key = 'approval_requested:' || a.key and seq <= $2 limit 1
) e
where (a.run_id = $1 or a.root_id = $1) and a.status = 'pending'
order by seq
"""

_LAST_USER_MESSAGE = """
with recursive back (seq, is_message) as (
    select $2::bigint + 1, false
    union all
    select previous.* from back, lateral (
        select seq, type in ('update_received', 'signal_received') and name = 'user_message'
        from events where (run_id, seq) < ($1, back.seq) and run_id >= $1
        order by run_id desc, seq desc limit 1
    ) previous where is_message is not true
)
select coalesce(min(seq) filter (where is_message), 0) from back
"""

_MESSAGE = """
select type, payload, at, name, seq, epoch from events where run_id = $1 and key = $3
union all
select type, payload, at, name, seq, epoch from events
where run_id = $1 and name = $2 and type = 'message_completed'
limit 1
"""

_NOTE_CUT_OFF = """
insert into cut_off_streams select id, $2 from runs where id = $1 for key share
on conflict (run_id) do update set seq = greatest(cut_off_streams.seq, excluded.seq)
"""


class ConversationReader:
    """Callers must have checked that the run belongs to their tenant."""

    def __init__(self, db: Database, events: LogReader) -> None:
        self._db = db
        self._events = events

    async def message(self, run_id: str, message_id: str, key: str) -> LogEvent | None:
        """The event with this key, or else the message with this id."""
        row = await self._db.fetchrow(_MESSAGE, run_id, message_id, key)
        return None if row is None else event_of(row)

    async def last_user_message(self, run_id: str, through: int) -> int:
        """The `seq` of the update or signal that brought it, or 0."""
        return int(await self._db.fetchval(_LAST_USER_MESSAGE, run_id, through))

    async def note_cut_off(self, run_id: str, seq: int) -> None:
        await self._db.fetch(_NOTE_CUT_OFF, run_id, seq)

    async def forget_cut_off(self, run_id: str) -> None:
        await self._db.fetch("delete from cut_off_streams where run_id = $1", run_id)

    async def was_cut_off(self, run_id: str, through: int) -> bool:
        """Whether a stream broke after the user's last message, and none has caught up since."""
        seq = await self._db.fetchval("select seq from cut_off_streams where run_id = $1", run_id)
        return seq is not None and seq >= await self.last_user_message(run_id, through)

    async def outlasting_turns(self, run_id: str, through: int) -> list[LogEvent]:
        rows = await self._db.fetch(_OUTLASTING_TURNS, run_id, through, CHAT_VARIABLES)
        return [event_of(row) for row in rows]

    async def pages(self, run_id: str, first: int, through: int) -> AsyncIterator[list[LogEvent]]:
        """The events that give the state as of `through`, with the messages from `first` on.

        An unfinished turn is given whole, and only it with its deltas.
        """
        finished = await self._db.fetchval(_LAST_FINISHED_TURN, run_id, through)
        if after := max(min(first - 1, finished), 0):
            yield await self.outlasting_turns(run_id, after)
        for end, types in (finished, _TYPES), (through, [*_TYPES, *STREAM_TYPES]):
            while after < end:
                page = await self._events.page(run_id, after, min(end - after, PAGE_EVENTS), types)
                yield [event for event in page if event.seq <= end]
                after = min(page[-1].seq, end) if page else end
