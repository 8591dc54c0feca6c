"""Reading logs."""

from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import NamedTuple, Self

from highway_engine.chat.events import MessageCompleted
from highway_engine.chat.protocol import CHAT_VARIABLES
from highway_engine.chat.reducer import TURN_TYPES, Conversation
from highway_engine.core.events import LogEvent
from highway_engine.core.values import Json, decode
from highway_engine.store.database.pool import Database, Row

PAGE_EVENTS = 1000
PAGE_BYTES = 4 * 2**20

ENTRY = "type, payload, at, name, seq, epoch"
_NAMED = """name is not null and type not in (
    'step_started', 'step_completed', 'wait_started', 'wait_completed',
    'signal_received', 'update_received', 'update_replied')"""

# A page ends after the event that takes it past its size, so it is never empty.
# Given `run_id = $1`, the planner expects a short log, and may read and sort all of it for a page.
_PAGE = f"""
select {ENTRY} from (
    select *, sum(size) over (order by seq) - size as before
    from (
        select {ENTRY}, size from events
        where (run_id, seq) > ($1, $2) and run_id <= $1
            and ($4::text[] is null or type = any($4)) and type <> $6
            and ($5::text[] is null or name in (select unnest($5)))
        order by run_id, seq limit $3
    ) page
) sized where before < {PAGE_BYTES} order by seq
"""

_TAILS = f"""
select {ENTRY}, run_id::text, case when seq = after + 1 then (
    select at from events p where (p.run_id, p.seq) = (sized.run_id, sized.after)
) end from (
    select e.*, asked.run_id, asked.seq as after,
        sum(size) over (order by place, e.seq) - size as before
    from unnest($1::uuid[], $2::bigint[]) with ordinality as asked (run_id, seq, place),
    lateral (
        select {ENTRY}, size from events where run_id = asked.run_id and seq > asked.seq
        order by seq limit {PAGE_EVENTS}
    ) e
) sized where before < {PAGE_BYTES} order by before
"""

# `current_timeline` fails on a standby, where an event may be missing only for now.
_MISSING = """
select place - 1
from unnest($1::uuid[], $2::bigint[], $3::timestamptz[]) with ordinality as p (id, seq, at, place)
where (select current_timeline()) is not null
    and (select at = p.at or p.at is null from events where run_id = p.id and seq = p.seq)
        is not true
"""

_STEPS = """
select name, bool_or(type = 'step_completed') from events
where run_id = $1 and type in ('step_started', 'step_completed') group by name order by min(seq)
"""

_VARIABLE_NAMES = """
select distinct name from events
where run_id = $1 and type in ('variable_set', 'variable_appended') and name is not null
"""

# Each variable's last assignment, and the items appended since.
_VARIABLES = """
select e.payload from unnest($2::text[]) as wanted (name), lateral (
    select seq, payload from events
    where run_id = $1 and name = wanted.name and type in ('variable_set', 'variable_appended')
        and seq >= coalesce((
            select seq from events
            where run_id = $1 and name = wanted.name and type = 'variable_set'
            order by seq desc limit 1
        ), 0)
) e order by e.seq
"""

# A turn that waits for an approval is not finished: its tool calls are still open.
# This steps back one event at a time. Given `order by seq desc limit 1`, the planner expects few
# matches, and may read and sort the whole log. With no such turn, it stops at 0.
_LAST_FINISHED_TURN = """
with recursive back (seq, ends_turn) as (
    select $2::bigint + 1, false
    union all
    select back.seq - 1, (
        select type = 'turn_ended' and not starts_with(payload::text, '{"status":"waiting"')
        from events where run_id = $1 and seq = back.seq - 1
    ) from back where not ends_turn
)
select min(seq) from back
"""

# What still matters of the log up to $2: the chat's variables, and any approval that is open.
_OUTLASTING_TURNS = f"""
select e.* from unnest($3::text[]) as variable (name), lateral (
    select {ENTRY} from events
    where run_id = $1 and name = variable.name and type = 'variable_set' and seq <= $2
    order by seq desc limit 1
) e
union all
select e.* from approvals a, lateral (
    select {ENTRY} from events
    where run_id = $1 and key = 'approval_requested:' || a.key and seq <= $2 limit 1
) e
where (a.run_id = $1 or a.root_id = $1) and a.status = 'pending'
order by seq
"""


class Position(NamedTuple):
    """One event of one log. A failover may lose it and give its `seq` to another, of a later time.

    A log that still has it has everything before it too.
    """

    run_id: str
    seq: int
    at: datetime | None
    """None stands for whichever event has that number."""

    @classmethod
    def of(cls, run_id: str, event: LogEvent) -> Self:
        return cls(run_id, event.seq, event.at)


class Tail(NamedTuple):
    events: list[LogEvent]
    previous_at: datetime | None
    """The time of the event before them."""


def event_of(row: Row) -> LogEvent:
    return LogEvent(row[0], row[1], row[2], row[3], row[4], row[5])


class LogReader:
    """Callers have checked that the run is their tenant's."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def page(
        self,
        run_id: str,
        after: int = 0,
        limit: int = PAGE_EVENTS,
        types: Collection[str] | None = None,
        names: Collection[str] | None = None,
        except_type: str = "",
    ) -> list[LogEvent]:
        rows = await self._db.fetch(_PAGE, run_id, after, limit, types, names, except_type)
        return [event_of(row) for row in rows]

    async def scan(
        self,
        run_id: str,
        after: int = 0,
        types: Collection[str] | None = None,
        names: Collection[str] | None = None,
    ) -> AsyncIterator[LogEvent]:
        while page := await self.page(run_id, after, types=types, names=names):
            for event in page:
                yield event
            after = page[-1].seq

    async def tails(self, positions: dict[str, int]) -> dict[str, Tail]:
        """The next events of many logs, a page's bytes in all. Logs with none are left out."""
        tails: dict[str, Tail] = {}
        for row in await self._db.fetch(_TAILS, list(positions), list(positions.values())):
            if row[6] not in tails:
                tails[row[6]] = Tail([], row[7])
            tails[row[6]].events.append(event_of(row))
        return tails

    async def position(self, run_id: str, seq: int) -> Position:
        sql = "select at from events where run_id = $1 and seq = $2"
        return Position(run_id, seq, await self._db.fetchval(sql, run_id, seq))

    async def has_lost(self, *positions: Position) -> bool:
        return bool(await self.missing(positions))

    async def missing(self, positions: Sequence[Position]) -> set[Position]:
        """Those that are no longer in their logs."""
        rows = await self._db.fetch(_MISSING, *zip(*positions, strict=True)) if positions else []
        return {positions[row[0]] for row in rows}

    async def at(self, run_id: str, seqs: list[int]) -> list[LogEvent]:
        sql = f"select {ENTRY} from events where run_id = $1 and seq = any($2) order by seq"
        return [event_of(row) for row in await self._db.fetch(sql, run_id, seqs)]

    async def with_name(self, run_id: str, name: str) -> list[LogEvent]:
        sql = (
            f"select {ENTRY} from events where run_id = $1 and name = $2 and {_NAMED} order by seq"
        )
        return [event_of(row) for row in await self._db.fetch(sql, run_id, name)]

    async def steps(self, run_id: str) -> dict[str, bool]:
        """Each step's id, in the order in which they began, and whether it has completed."""
        return {row[0]: row[1] for row in await self._db.fetch(_STEPS, run_id)}

    async def with_key(self, run_id: str, key: str) -> LogEvent | None:
        sql = f"select {ENTRY} from events where run_id = $1 and key = $2"
        row = await self._db.fetchrow(sql, run_id, key)
        return None if row is None else event_of(row)

    async def variables(
        self, run_id: str, name: str | None = None, *, only_public: bool = False
    ) -> dict[str, Json]:
        """The latest value of every variable, or of the one named."""
        names = (
            [name] if name else [row[0] for row in await self._db.fetch(_VARIABLE_NAMES, run_id)]
        )
        variables: dict[str, Json] = {}
        for (payload,) in await self._db.fetch(_VARIABLES, run_id, names):
            change = decode(payload)
            if only_public and not (change.get("public") or change["name"] in variables):
                continue
            if "item" in change:
                variables.setdefault(change["name"], []).append(change["item"])
            else:
                variables[change["name"]] = change["value"]
        return variables

    async def query(self, run_id: str, name: str | None = None) -> dict[str, Json]:
        """The variables. `history` is the conversation, unless one of them has that name."""
        variables = await self.variables(run_id, name)
        if name in (None, "history") and "history" not in variables:
            events = self.scan(run_id, types=[MessageCompleted.type])
            history = (await Conversation.of(events)).history()
            if history or name:
                variables["history"] = history
        return variables

    async def conversation(
        self, run_id: str, through: int, *, whole: bool
    ) -> AsyncIterator[LogEvent]:
        """The events that give a conversation's state as of the `seq` `through`, without deltas.

        Unless `whole`, finished turns are skipped, so the cost does not grow with their number.
        """
        after = 0 if whole else await self._db.fetchval(_LAST_FINISHED_TURN, run_id, through)
        if after:
            for row in await self._db.fetch(_OUTLASTING_TURNS, run_id, after, CHAT_VARIABLES):
                yield event_of(row)
        async for event in self.scan(run_id, after, TURN_TYPES):
            if event.seq > through:
                return
            yield event
