"""Reading logs. Events come back as they were written, whether or not they are compacted."""

from bisect import bisect
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple, Self

from highway_engine.chat.reducer import TRANSCRIPT_TYPES, Conversation
from highway_engine.core.events import LogEvent, VariableAppended, VariableSet
from highway_engine.core.values import Json
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.log.packs import Pack

PAGE_EVENTS = 1000
PAGE_BYTES = 4 * 2**20


# A page ends after the row that takes it past its size or its count, so it is never empty.
# Given `run_id = $1`, the planner expects a short log, and may read and sort all of it for a page.
# $7 leaves out the deltas of replies that have ended, unless they hold thinking.
_PAGE = """
select type, whole_payload(run_id, seq, payload, shared_text) as payload, at, name, seq, epoch,
    first_seq from (
    select *, sum(bytes) over earlier - bytes as bytes_before,
        sum(count) over earlier - count as count_before
    from (
        select run_id, type, payload, at, name, seq, epoch, first_seq, shared_text,
            whole_size(size, seq - first_seq, shared_text) as bytes,
            case when first_seq is null or $7 then 1 else (seq - greatest(first_seq - 1, $2))::int
                end as count
        from events
        where (run_id, seq) > ($1, $2) and run_id <= $1
            and ($4::text[] is null or type = any($4)) and type <> $5
            and case when $7 and type = 'message_delta' then
                strpos(payload::text, '"channel":"thinking"') > 0
                or first_seq is null and is_streaming(run_id, name)
            else true end
        order by run_id, seq limit $3
    ) page window earlier as (order by run_id, seq)
) sized where bytes_before < $6 and count_before < $3 order by run_id, seq
"""

# For the same reason, this too compares rows.
_LAST_BEFORE = """
select type, whole_payload(run_id, seq, payload, shared_text) as payload, at, name, seq, epoch,
    first_seq from events
where (run_id, seq) < ($1, $2) and run_id >= $1 and type = any($3)
order by run_id desc, seq desc limit 1
"""

_TAILS = """
select type, whole_payload(run_id, seq, payload, shared_text) as payload, at, name, seq, epoch,
    first_seq, run_id::text, bytes,
    case when coalesce(first_seq, seq) = after + 1 then (
        select at from events p where (p.run_id, p.seq) = (sized.run_id, sized.after)
    ) end as previous_at
from (
    select e.*, wanted.run_id, wanted.seq as after,
        sum(bytes) over (order by number, e.seq) - bytes as bytes_before
    from unnest($1::uuid[], $2::bigint[]) with ordinality as wanted (run_id, seq, number),
    lateral (
        select type, payload, at, name, seq, epoch, first_seq, shared_text,
            whole_size(size, seq - first_seq, shared_text) as bytes
        from events where run_id = wanted.run_id and seq > wanted.seq order by seq limit $3
    ) e
) sized where bytes_before < $4 order by bytes_before
"""

_AT = """
select type, whole_payload(run_id, seq, payload, shared_text) as payload, at, name, seq, epoch,
    first_seq, wanted from (
    select *, sum(bytes) over (order by wanted) - bytes as bytes_before
    from unnest($2::bigint[]) as wanted, row_of_event($1, wanted),
        lateral (select whole_size(size, seq - first_seq, shared_text) as bytes) size
) sized where bytes_before < $3 order by wanted
"""

# Only a pack needs its payload to tell an event's time.
_TIME = """
select type, case when first_seq is not null then payload end as payload, at, name, seq, epoch,
    first_seq
from row_of_event($1, $2)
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

_WITH_KEY = """
select type, whole_payload(run_id, seq, payload, shared_text) as payload, at, name, seq, epoch,
    first_seq from events where run_id = $1 and key = $2
"""

# The positions that no row matches. A pack may have them, and comes once for all that it may have.
# `current_timeline` fails on a standby, where an event may be missing only for now.
_UNMATCHED = """
select array_agg(number - 1) as indexes, e.type, e.at, e.name, e.seq, e.epoch, e.first_seq, (
    select payload from events where run_id = p.id and seq = e.seq and first_seq is not null
)
from unnest($1::uuid[], $2::bigint[], $3::timestamptz[]) with ordinality as p (id, seq, at, number)
    left join row_of_event(p.id, p.seq) e on true
where (select current_timeline()) is not null
    and (e.seq is null or p.at is not null and (e.seq, e.at) <> (p.seq, p.at))
group by p.id, e.type, e.at, e.name, e.seq, e.epoch, e.first_seq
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


@dataclass(slots=True)
class Tail:
    events: list[LogEvent]
    previous_at: datetime | None
    """The time of the event before them."""
    size: int = 0
    """What they count against PAGE_BYTES."""


def event_of(row: Row) -> LogEvent:
    return LogEvent(row["type"], row["payload"], row["at"], row["name"], row["seq"], row["epoch"])


def events_of(row: Row, after: int = 0) -> Iterable[LogEvent]:
    """For a row that may be a pack, whose deltas up to `after` are left out."""
    return (event_of(row),) if row["first_seq"] is None else Pack(event_of(row)).deltas(after)


def event_in(row: Row, seq: int) -> LogEvent:
    """For the `row_of_event` of this `seq`."""
    return next(iter(events_of(row, seq - 1)))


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
        *,
        except_type: str = "",
        skips_replaced: bool = False,
    ) -> list[LogEvent]:
        """`skips_replaced` leaves out the deltas of finished replies, but for their thinking."""
        events: list[LogEvent] = []
        wanted = limit, types, except_type, PAGE_BYTES, skips_replaced
        while not events and (rows := await self._db.fetch(_PAGE, run_id, after, *wanted)):
            for row in rows:
                if row["first_seq"] is None:
                    events.append(event_of(row))
                else:
                    pack = Pack(event_of(row))
                    deltas = pack.thinking(after) if skips_replaced else pack.deltas(after)
                    events += islice(deltas, limit)
            after = rows[-1]["seq"]
        return events[:limit]

    async def scan(
        self, run_id: str, after: int = 0, types: Collection[str] | None = None
    ) -> AsyncIterator[LogEvent]:
        while page := await self.page(run_id, after, types=types):
            for event in page:
                yield event
            after = page[-1].seq

    async def tails(self, positions: dict[str, int]) -> dict[str, Tail]:
        """The next events of many logs, up to PAGE_BYTES in all. Logs with none are left out."""
        tails: dict[str, Tail] = {}
        wanted = list(positions), list(positions.values())
        for row in await self._db.fetch(_TAILS, *wanted, PAGE_EVENTS, PAGE_BYTES):
            after = positions[run_id := row["run_id"]]
            if (tail := tails.get(run_id)) is None:
                is_inside = (row["first_seq"] or row["seq"]) <= after
                previous_at = event_in(row, after).at if is_inside else row["previous_at"]
                tail = tails[run_id] = Tail([], previous_at)
            tail.events += events_of(row, after)
            tail.size += row["bytes"]
        return tails

    async def position(self, run_id: str, seq: int) -> Position:
        row = await self._db.fetchrow(_TIME, run_id, seq)
        return Position(run_id, seq, None if row is None else event_in(row, seq).at)

    async def has_lost(self, *positions: Position) -> bool:
        return bool(await self.missing(positions))

    async def missing(self, positions: Sequence[Position]) -> set[Position]:
        """The positions, among these, that are no longer in their logs."""
        missing: set[Position] = set()
        if not positions:
            return missing
        for row in await self._db.fetch(_UNMATCHED, *zip(*positions, strict=True)):
            unmatched = [positions[index] for index in row["indexes"]]
            times = {delta.seq: delta.at for delta in events_of(row)} if row["first_seq"] else {}
            missing.update(p for p in unmatched if not p.at or p.at != times.get(p.seq))
        return missing

    async def at(self, run_id: str, seqs: list[int]) -> list[LogEvent]:
        return [event async for event in self.scan_at(run_id, seqs)]

    async def scan_at(self, run_id: str, seqs: Iterable[int]) -> AsyncIterator[LogEvent]:
        """Those of these events that the log has, in order, read a page at a time."""
        wanted = sorted(set(seqs))
        while wanted and (rows := await self._db.fetch(_AT, run_id, wanted, PAGE_BYTES)):
            for row in rows:
                yield event_in(row, row["wanted"])
            del wanted[: bisect(wanted, rows[-1]["wanted"])]

    async def last_before(self, run_id: str, seq: int, types: Collection[str]) -> LogEvent | None:
        row = await self._db.fetchrow(_LAST_BEFORE, run_id, seq, types)
        return None if row is None else event_of(row)

    async def with_name(self, run_id: str, name: str) -> list[LogEvent]:
        """The events that have this name, but for the types that `_WITH_NAME` leaves out, and for
        the deltas of finished replies, which may be packed.
        """
        return [event_of(row) for row in await self._db.fetch(_WITH_NAME, run_id, name)]

    async def latest(self, run_id: str, name: str, type: str) -> LogEvent | None:
        """The last of `with_name` that has this type."""
        row = await self._db.fetchrow(_LATEST, run_id, name, type)
        return None if row is None else event_of(row)

    async def with_key(self, run_id: str, key: str) -> LogEvent | None:
        row = await self._db.fetchrow(_WITH_KEY, run_id, key)
        return None if row is None else event_of(row)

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
