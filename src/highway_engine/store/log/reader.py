"""Reading logs."""

from collections.abc import AsyncIterator, Collection, Sequence
from datetime import datetime
from typing import NamedTuple, Self

from highway_engine.chat.reducer import TRANSCRIPT_TYPES, Conversation
from highway_engine.core.events import LogEvent, VariableAppended, VariableSet
from highway_engine.core.values import Json
from highway_engine.store.database.pool import Database, Row

PAGE_EVENTS = 1000
PAGE_BYTES = 4 * 2**20


# A page ends after the event that takes it past its size, so it is never empty.
# Given `run_id = $1`, the planner expects a short log, and may read and sort all of it for a page.
_PAGE = """
select type, payload, at, name, seq, epoch from (
    select *, sum(size) over (order by seq) - size as bytes_before
    from (
        select type, payload, at, name, seq, epoch, size from events
        where (run_id, seq) > ($1, $2) and run_id <= $1
            and ($4::text[] is null or type = any($4)) and type <> $6
            and ($5::text[] is null or name in (select unnest($5)))
        order by run_id, seq limit $3
    ) page
) sized where bytes_before < $7 order by seq
"""

# For the same reason, this too compares rows.
_LAST_BEFORE = """
select type, payload, at, name, seq, epoch from events
where (run_id, seq) < ($1, $2) and run_id >= $1 and type = any($3)
order by run_id desc, seq desc limit 1
"""

_TAILS = """
select type, payload, at, name, seq, epoch, run_id::text, case when seq = after + 1 then (
    select at from events p where (p.run_id, p.seq) = (sized.run_id, sized.after)
) end as previous_at
from (
    select e.*, wanted.run_id, wanted.seq as after,
        sum(size) over (order by number, e.seq) - size as bytes_before
    from unnest($1::uuid[], $2::bigint[]) with ordinality as wanted (run_id, seq, number),
    lateral (
        select type, payload, at, name, seq, epoch, size from events
        where run_id = wanted.run_id and seq > wanted.seq order by seq limit $3
    ) e
) sized where bytes_before < $4 order by bytes_before
"""

_AT = """
select type, payload, at, name, seq, epoch from events
where run_id = $1 and seq = any($2) order by seq
"""

_LATEST = """
select type, payload, at, name, seq, epoch from events
where run_id = $1 and name = $2 and type = $3 and type not in (
    'step_started', 'step_completed', 'wait_started', 'wait_completed',
    'signal_received', 'update_received', 'update_replied'
) order by seq desc limit 1
"""

# It repeats the condition of the index `events_by_name`, so that the index is used.
_WITH_NAME = """
select type, payload, at, name, seq, epoch from events
where run_id = $1 and name = $2 and type not in (
    'step_started', 'step_completed', 'wait_started', 'wait_completed',
    'signal_received', 'update_received', 'update_replied'
) order by seq
"""

_WITH_KEY = "select type, payload, at, name, seq, epoch from events where run_id = $1 and key = $2"

# `current_timeline` fails on a standby, where an event may be missing only for now.
_MISSING = """
select number - 1 as index
from unnest($1::uuid[], $2::bigint[], $3::timestamptz[]) with ordinality as p (id, seq, at, number)
where (select current_timeline()) is not null
    and (select at = p.at or p.at is null from events where run_id = p.id and seq = p.seq)
        is not true
"""

_STEPS = """
select name, bool_or(type = 'step_completed') as has_completed from events
where run_id = $1 and type in ('step_started', 'step_completed') group by name order by min(seq)
"""

_VARIABLE_NAMES = """
select array_agg(distinct name) from events
where run_id = $1 and type in ('variable_set', 'variable_appended') and name is not null
"""

# Each variable's last assignment, and the items appended since.
_VARIABLES = """
select e.* from unnest($2::text[]) as wanted (name), lateral (
    select type, payload, at, name, seq, epoch from events
    where run_id = $1 and name = wanted.name and type in ('variable_set', 'variable_appended')
        and seq >= coalesce((
            select seq from events
            where run_id = $1 and name = wanted.name and type = 'variable_set'
            order by seq desc limit 1
        ), 0)
) e order by e.seq
"""


class Position(NamedTuple):
    """Identifies an event. Its time is needed, since a failover may lose it and reuse its `seq`.

    A log that still has the event has all earlier ones too.
    """

    run_id: str
    seq: int
    at: datetime | None
    """None matches any event with this `seq`."""

    @classmethod
    def of(cls, run_id: str, event: LogEvent) -> Self:
        return cls(run_id, event.seq, event.at)


class Tail(NamedTuple):
    events: list[LogEvent]
    previous_at: datetime | None
    """The time of the event before them."""


def event_of(row: Row) -> LogEvent:
    return LogEvent(row["type"], row["payload"], row["at"], row["name"], row["seq"], row["epoch"])


class LogReader:
    """Callers must have checked that the run belongs to their tenant."""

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
        rows = await self._db.fetch(
            _PAGE, run_id, after, limit, types, names, except_type, PAGE_BYTES
        )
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
        """The next events of many logs, up to PAGE_BYTES in all. Logs with none are left out."""
        tails: dict[str, Tail] = {}
        wanted = list(positions), list(positions.values())
        for row in await self._db.fetch(_TAILS, *wanted, PAGE_EVENTS, PAGE_BYTES):
            if (tail := tails.get(row["run_id"])) is None:
                tail = tails[row["run_id"]] = Tail([], row["previous_at"])
            tail.events.append(event_of(row))
        return tails

    async def position(self, run_id: str, seq: int) -> Position:
        sql = "select at from events where run_id = $1 and seq = $2"
        return Position(run_id, seq, await self._db.fetchval(sql, run_id, seq))

    async def has_lost(self, *positions: Position) -> bool:
        return bool(await self.missing(positions))

    async def missing(self, positions: Sequence[Position]) -> set[Position]:
        """The positions, among these, that are no longer in their logs."""
        rows = await self._db.fetch(_MISSING, *zip(*positions, strict=True)) if positions else []
        return {positions[row["index"]] for row in rows}

    async def at(self, run_id: str, seqs: list[int]) -> list[LogEvent]:
        return [event_of(row) for row in await self._db.fetch(_AT, run_id, seqs)]

    async def last_before(self, run_id: str, seq: int, types: Collection[str]) -> LogEvent | None:
        row = await self._db.fetchrow(_LAST_BEFORE, run_id, seq, types)
        return None if row is None else event_of(row)

    async def with_name(self, run_id: str, name: str) -> list[LogEvent]:
        """The events that have this name, but for the types that `_WITH_NAME` leaves out."""
        return [event_of(row) for row in await self._db.fetch(_WITH_NAME, run_id, name)]

    async def latest(self, run_id: str, name: str, type: str) -> LogEvent | None:
        """The last of `with_name` that has this type."""
        row = await self._db.fetchrow(_LATEST, run_id, name, type)
        return None if row is None else event_of(row)

    async def with_key(self, run_id: str, key: str) -> LogEvent | None:
        row = await self._db.fetchrow(_WITH_KEY, run_id, key)
        return None if row is None else event_of(row)

    async def steps(self, run_id: str) -> dict[str, bool]:
        """Each step's id, in the order in which they began, and whether it has completed."""
        return {row["name"]: row["has_completed"] for row in await self._db.fetch(_STEPS, run_id)}

    async def variables(
        self, run_id: str, name: str | None = None, *, only_public: bool = False
    ) -> dict[str, Json]:
        """The latest value of every variable, or of the one named."""
        names = [name] if name else await self._db.fetchval(_VARIABLE_NAMES, run_id)
        variables: dict[str, Json] = {}
        for row in await self._db.fetch(_VARIABLES, run_id, names):
            match change := event_of(row).read_if(VariableSet, VariableAppended):
                case VariableSet() if change.public or not only_public or change.name in variables:
                    variables[change.name] = change.value
                case VariableAppended() if not only_public or change.name in variables:
                    variables.setdefault(change.name, []).append(change.item)
        return variables

    async def query(self, run_id: str, name: str | None = None) -> dict[str, Json]:
        """The variables. `history` is the conversation, unless one of them has that name."""
        variables = await self.variables(run_id, name)
        if name in (None, "history") and "history" not in variables:
            events = self.scan(run_id, types=TRANSCRIPT_TYPES)
            history = (await Conversation.of(events)).history()
            if history or name:
                variables["history"] = history
        return variables
