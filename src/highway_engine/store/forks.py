"""New runs that begin with a copy of the start of another's log."""

from highway_engine.core.errors import Conflict, NotFound
from highway_engine.core.events import Entry, EventType
from highway_engine.core.limits import QUEUED_MESSAGE_BYTES
from highway_engine.core.runs import RunInfo
from highway_engine.store.database import Database
from highway_engine.store.doorbell import WORK, Doorbell
from highway_engine.store.events import Events
from highway_engine.store.runs import key_reused

# An approval or a child answers only the run that asked, so a copy would wait for ever.
_UNANSWERED = """
select count(*) filter (where type in ('approval_requested', 'child_started'))
    > count(*) filter (where type in ('approval_resolved', 'child_ended'))
from events where run_id = $1 and seq < $2
"""

# The marker carries an epoch, as replay reads only what owners wrote.
_COPY = f"""
with later as (
    select *, $3 + row_number() over (order by seq) as new_seq from events
    where run_id = $1 and seq >= $3 and $5 and type in ('signal_received', 'update_received')
), run as (
    insert into runs (
        id, tenant_id, workflow_name, definition_id, runtime, epoch,
        created_at, updated_at, due_at, last_seq, barrier_seq, queued
    )
    select $2, tenant_id, workflow_name, definition_id, runtime, epoch,
        now(), now(), now(), $3 + (select count(*) from later), $3,
        (select coalesce(sum(1 + size / {QUEUED_MESSAGE_BYTES}), 0) from later)
    from runs where id = $1
    on conflict do nothing returning id, epoch
)
insert into events (run_id, seq, at, epoch, type, name, key, payload)
select run.id, e.seq, e.at, e.epoch, e.type, e.name, e.key, e.payload
from run, events e where e.run_id = $1 and e.seq < $3
union all select run.id, $3, now(), run.epoch, 'workflow_forked', null, null, $4::json from run
union all select run.id, l.new_seq, l.at, null, l.type, l.name, l.key, l.payload from run, later l
"""

_ACTIONS = (
    EventType.STEP_STARTED,
    EventType.STEP_COMPLETED,
    EventType.STEP_FAILED,
    EventType.CHILD_STARTED,
)


class Forks:
    def __init__(self, db: Database, events: Events, doorbell: Doorbell) -> None:
        self._db = db
        self._events = events
        self._doorbell = doorbell

    async def fork(self, original: RunInfo, new_id: str, step: str, *, force: bool) -> None:
        """Keep all that came before a step, given by its id or, if it is the first, its name."""
        cut = await self._start_of(original.id, step)
        if await self._db.fetchval(_UNANSWERED, original.id, cut.seq):
            raise Conflict(
                f"An approval or a child was still open at step '{cut.name}'. "
                "Fork from a step before or after it."
            )
        if not force and (name := await self.first_unrepeatable(original.id, cut.seq - 1)):
            raise Conflict(
                f"This fork could do '{name}' a second time. Fork from a later step, or fork with "
                "force if that is what you want.",
                details={"needs": "force"},
            )
        await self._copy(original, new_id, cut, with_later_messages=False)

    async def continue_failed(self, original: RunInfo, new_id: str) -> bool:
        """Keep all but the failure of the last step. False if the run cannot go on from there."""
        last = None
        async for last in self._events.scan(original.id, types=_ACTIONS):  # noqa: B007
            pass
        if last is None or last.type != EventType.STEP_FAILED or last.payload["retry_at"]:
            return False
        if last.payload["error"]["code"] == "outcome_unknown":
            return False
        if await self._db.fetchval(_UNANSWERED, original.id, last.seq):
            return False
        await self._copy(original, new_id, last, with_later_messages=True)
        return True

    async def first_unrepeatable(self, run_id: str, after: int = 0) -> str | None:
        """The name of a step or a child that going on from there might do a second time."""
        async for entry in self._events.scan(run_id, after, _ACTIONS):
            if entry.type == EventType.CHILD_STARTED:
                return str(entry.payload["workflow_name"])
            if entry.type == EventType.STEP_STARTED and "repeatable" in entry.payload:
                return str(entry.payload["name"])
        return None

    async def _start_of(self, run_id: str, step: str) -> Entry:
        async for started in self._events.scan(run_id, types=[EventType.STEP_STARTED]):
            if step in (started.name, started.payload["name"]):
                return started
        raise NotFound(f"Run {run_id} has no step '{step}'. Its steps list their ids.")

    async def _copy(
        self, original: RunInfo, new_id: str, cut: Entry, *, with_later_messages: bool
    ) -> None:
        marker = Entry.of(EventType.WORKFLOW_FORKED, {"run_id": original.id, "step_id": cut.name})
        await self._db.fetch(_COPY, original.id, new_id, cut.seq, marker.data, with_later_messages)
        if [entry.data for entry in await self._events.at(new_id, [cut.seq])] != [marker.data]:
            raise key_reused(new_id)
        self._doorbell.ring(WORK)
