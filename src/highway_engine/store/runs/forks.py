"""Forks and retries: new runs whose logs begin with a copy of the start of another's."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import asdict, replace

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict
from highway_engine.core.events import (
    ApprovalResolved,
    AttemptFailed,
    LogEvent,
    ResultKept,
    StepCompleted,
    WorkflowForked,
)
from highway_engine.core.limits import QUEUED_MESSAGE_BYTES
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import JsonObject
from highway_engine.store.database.locks import when_unlocked
from highway_engine.store.database.pool import Connection, Database
from highway_engine.store.log.reader import LogReader
from highway_engine.store.runs import fork_points
from highway_engine.store.runs.creation import RunCreator
from highway_engine.store.runs.outline import LoggedApproval, LogOutline
from highway_engine.store.runs.placement import Placement
from highway_engine.store.runs.queries import no_such_run

# Fills the log of the new run $2 with three kinds of event:
# - the events of the original $1 before the fork point $3;
# - `added`, which replace some of those or follow them up to $4. All but the inbox messages among
#   them get the run's epoch, since replay reads only what owners wrote;
# - the signals and updates that the original received from the fork point up to $6.
# A retry ($5) counts as begun when its original was.
_COPY = """
with added as (
    select * from unnest($8::bigint[], $9::timestamptz[], $10::text[], $11::text[], $12::json[])
        as added (seq, at, type, name, payload)
), messages as (
    select *, $4 + row_number() over (order by seq) as new_seq from events
    where run_id = $1 and seq >= $3 and seq < $6 and type in ('signal_received', 'update_received')
), run as (
    update runs r set epoch = original.epoch,
        began_at = case when $5 then coalesce(original.began_at, original.created_at) end,
        last_seq = $4 + (select count(*) from messages), barrier_seq = $4,
        queued = (select coalesce(sum(1 + size / $7), 0) from messages)
    from runs original where r.id = $2 and original.id = $1
    returning r.id, r.epoch
), copied as (
    insert into events (run_id, seq, at, epoch, type, name, key, first_seq, payload, shared_text)
    select run.id, e.seq, e.at, e.epoch, e.type, e.name, e.key, e.first_seq,
        -- A row can share text only with a message that is copied too.
        case when e.seq + shared_text[1] < $3 then e.payload
            else whole_payload(e.run_id, e.seq, e.payload, shared_text) end,
        case when e.seq + shared_text[1] < $3 then shared_text end
    from run, events e where e.run_id = $1 and e.seq < $3 and e.seq <> all($8)
    union all
    select run.id, a.seq, a.at, case when a.type <> 'approval_resolved' then run.epoch end,
        a.type, a.name, null, null, a.payload, null
    from run, added a
    union all
    select run.id, m.new_seq, m.at, null, m.type, m.name, m.key, null, m.payload, null
    from run, messages m
)
insert into run_files select run.id, file_id from run, run_files
where run_id = (select coalesce(root_id, id) from runs where id = $1)
"""

_LINK = """
insert into run_origins (run_id, original_id, kind, step_id, created_at)
select $1, id, $3, $4, $5 from runs where id = $2 returning run_id
"""

_END_OF_LOG = 2**63 - 1


@dataclass
class LogCopy:
    """What a fork or a retry takes from its original's log."""

    log: LogOutline
    point: fork_points.ForkPoint
    is_retry: bool

    @property
    def origin(self) -> tuple[str, str]:
        return self.log.run_id, self.point.step.id


class Forks:
    def __init__(self, db: Database, events: LogReader, creator: RunCreator, clock: Clock) -> None:
        self._db = db
        self._events = events
        self._creator = creator
        self._clock = clock

    async def for_fork(self, run_id: str, step: str, *, force: bool) -> LogCopy:
        """Keep all that came before a step, given by its id, or by its name for the first such."""
        log = await LogOutline.read(self._events, run_id)
        return LogCopy(log, fork_points.for_fork(log, step, force=force), is_retry=False)

    async def for_retry(self, run_id: str, *, can_copy: bool) -> LogCopy | None:
        """Continue from the failure. None if the run can start afresh and repeat no effect."""
        log = await LogOutline.read(self._events, run_id)
        if can_copy and (point := fork_points.for_retry(log)):
            return LogCopy(log, point, is_retry=True)
        if acted := log.kept_results + [s.name for s in log.steps.values() if s.may_have_acted]:
            fork = "fork from a later step, or " if can_copy else ""
            raise Conflict(
                f"This run cannot go on from its failure, and starting afresh could do "
                f"'{acted[0]}' a second time. You can {fork}retry with from_start.",
                details={"needs": "from_start"},
            )
        return None

    async def origin(self, run_id: str) -> tuple[str, str] | None:
        """The ids of the run and the step from which this run was copied, if it was."""
        markers = [e async for e in self._events.scan(run_id, types=[WorkflowForked.type])]
        forked = markers[-1].read(WorkflowForked) if markers else None
        return (forked.run_id, forked.step_id) if forked else None

    async def create(self, run: RunInfo, runtime: str, placement: Placement, copy: LogCopy) -> None:
        """Create the run and its log together, unless its id is taken."""
        point, original_id = copy.point, copy.log.run_id
        added = await self._added_events(copy)
        rows = [(seq, e.at, e.type, e.name, e.data) for seq, e in added.items()]
        messages_until = _END_OF_LOG if copy.is_retry else point.step.began

        async def create_and_copy() -> None:
            async with self._db.transaction() as connection:
                if not await self._creator.create_within(connection, run, runtime, None, placement):
                    return
                await self._link(connection, run.id, original_id, copy)
                bounds = point.seq, max(added), copy.is_retry, messages_until, QUEUED_MESSAGE_BYTES
                columns = zip(*rows, strict=True)
                await connection.execute(_COPY, original_id, run.id, *bounds, *columns)

        await when_unlocked(run.id, create_and_copy)
        self._creator.announce(placement)

    async def create_afresh(
        self, run: RunInfo, runtime: str, placement: Placement, inputs: JsonObject, original_id: str
    ) -> None:
        """Create a retry that copies nothing, unless its id is taken."""

        async def create_and_link() -> None:
            async with self._db.transaction() as connection:
                if await self._creator.create_within(connection, run, runtime, inputs, placement):
                    await self._link(connection, run.id, original_id, None)

        await when_unlocked(run.id, create_and_link)
        self._creator.announce(placement)

    async def _link(
        self, connection: Connection, run_id: str, original_id: str, copy: LogCopy | None
    ) -> None:
        """The link's foreign key also keeps the original from being deleted until the commit."""
        kind = "fork" if copy and not copy.is_retry else "retry"
        link = run_id, original_id, kind, copy and copy.point.step.id, self._clock.now()
        if not await connection.fetch(_LINK, *link):
            raise no_such_run(original_id)

    async def _added_events(self, copy: LogCopy) -> dict[int, LogEvent]:
        """The events that the new log has and the original does not, by `seq`."""
        log, point, now = copy.log, copy.point, self._clock.now()
        retried, writer = [step.id for step in point.retried], log.writer_before(point.seq)
        # The failure that ended the original becomes that of an attempt which is tried again.
        failures = await self._events.at(log.run_id, [int(step.ended) for step in point.failed])
        added = [
            LogEvent.new(
                replace(event.read(AttemptFailed), retry_at=now, undelivered=False), event.at
            )
            for event in failures
        ]
        added.append(LogEvent.new(WorkflowForked(*copy.origin, retried, writer), now))
        for event in await self._events.at(log.run_id, [int(s.ended) for s in point.finished]):
            if outcome := event.read_if(StepCompleted) or event.read_if(AttemptFailed):
                outcome.undelivered = True
                added.append(LogEvent.new(outcome, now))
        fingerprints = {int(step.ended): step.fingerprint for step in point.kept}
        for event in await self._events.at(log.run_id, list(fingerprints)):
            result = asdict(event.read(StepCompleted))
            added.append(
                LogEvent.new(ResultKept(**result, fingerprint=fingerprints[event.seq]), now)
            )
        added += [_ask_again(a, now) for a in point.to_ask if a.decided >= point.seq]
        replaced = {
            int(a.decided): _ask_again(a, now) for a in point.to_ask if a.decided < point.seq
        }
        return dict(enumerate(added, point.seq)) | replaced


def _ask_again(approval: LoggedApproval, now: datetime) -> LogEvent:
    """The decision that makes the workflow ask for this approval again.

    The event has the time of the request, so that it comes before a time-out that has since passed.
    """
    asked, at = approval.request, approval.event.at
    again = {
        "title": asked.title,
        "description": asked.description,
        "arguments_schema": asked.arguments_schema,
        "alias": asked.alias,
        "role": asked.role or None,
        "data": asked.approval_data,
        "timeout": asked.expires_at and (asked.expires_at - at).total_seconds(),
    }
    return LogEvent.new(
        ApprovalResolved(asked.approval_key, "superseded", now, ask_again=again), at
    )
