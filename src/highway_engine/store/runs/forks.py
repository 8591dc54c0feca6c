"""New runs that begin with a copy of the start of another's log."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import asdict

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
from highway_engine.store.database.notifier import WORK, Notifier
from highway_engine.store.database.pool import Database
from highway_engine.store.log.reader import LogReader
from highway_engine.store.runs import cuts
from highway_engine.store.runs.outline import Outline, Request, Step

# `made` takes the place of copied events, or follows them. All but its messages carry an epoch,
# as replay reads only what owners wrote. It also gets the messages from the cut up to $11, and a
# retry ($5) counts as begun when its original was.
_COPY = f"""
with made as (
    select * from unnest($6::bigint[], $7::timestamptz[], $8::text[], $9::text[], $10::text[])
        as made (seq, at, type, name, payload)
), later as (
    select *, $4 + row_number() over (order by seq) as new_seq from events
    where run_id = $1 and seq >= $3 and seq < $11
        and type in ('signal_received', 'update_received')
), run as (
    insert into runs (
        id, tenant_id, workflow_name, definition_id, runtime, epoch,
        created_at, updated_at, due_at, began_at, last_seq, barrier_seq, queued
    )
    select $2, tenant_id, workflow_name, definition_id, runtime, epoch,
        now(), now(), now(), case when $5 then coalesce(began_at, created_at) end,
        $4 + (select count(*) from later), $4,
        (select coalesce(sum(1 + size / {QUEUED_MESSAGE_BYTES}), 0) from later)
    from runs where id = $1
    on conflict do nothing returning id, epoch
)
insert into events (run_id, seq, at, epoch, type, name, key, payload)
select run.id, e.seq, e.at, e.epoch, e.type, e.name, e.key, e.payload
from run, events e where e.run_id = $1 and e.seq < $3 and e.seq <> all($6)
union all select run.id, m.seq, m.at, case when m.type <> 'approval_resolved' then run.epoch end,
    m.type, m.name, null, m.payload::json from run, made m
union all select run.id, l.new_seq, l.at, null, l.type, l.name, l.key, l.payload from run, later l
"""

_END = 2**63 - 1


@dataclass
class LogCopy:
    log: Outline
    cut: cuts.Cut
    is_retry: bool

    @property
    def origin(self) -> tuple[str, str]:
        return self.log.run_id, self.cut.step.id


class Forks:
    def __init__(self, db: Database, events: LogReader, notifier: Notifier, clock: Clock) -> None:
        self._db = db
        self._events = events
        self._notifier = notifier
        self._clock = clock

    async def for_fork(self, run_id: str, step: str, *, force: bool) -> LogCopy:
        """Keep all that came before a step, given by its id or, if it is the first, its name."""
        log = await Outline.read(self._events, run_id)
        return LogCopy(log, cuts.for_fork(log, step, force=force), is_retry=False)

    async def for_retry(self, run_id: str, *, can_copy: bool) -> LogCopy | None:
        """Go on from the failure. None if the run is to start afresh, which repeats nothing."""
        log = await Outline.read(self._events, run_id)
        if can_copy and (cut := cuts.for_retry(log)):
            return LogCopy(log, cut, is_retry=True)
        if acted := log.kept + [step.name for step in log.steps.values() if step.may_have_acted]:
            fork = "fork from a later step, or " if can_copy else ""
            raise Conflict(
                f"This run cannot go on from its failure, and starting afresh could do "
                f"'{acted[0]}' a second time. You can {fork}retry with from_start.",
                details={"needs": "from_start"},
            )
        return None

    async def create(self, run: RunInfo, copy: LogCopy) -> None:
        await self._copy(copy.log, run.id, copy.cut, is_retry=copy.is_retry)

    async def origin(self, run_id: str) -> tuple[str, str] | None:
        markers = [e async for e in self._events.scan(run_id, types=[WorkflowForked.type])]
        forked = markers[-1].read(WorkflowForked) if markers else None
        return (forked.run_id, forked.step_id) if forked else None

    async def _copy(self, log: Outline, new_id: str, cut: cuts.Cut, *, is_retry: bool) -> None:
        retried, writer = [step.id for step in cut.retried], log.writer_before(cut.seq)
        added = [LogEvent.new(WorkflowForked(log.run_id, cut.step.id, retried, writer))]
        for event in await self._events.at(log.run_id, [int(s.ended) for s in cut.finished]):
            if outcome := event.read_if(StepCompleted) or event.read_if(AttemptFailed):
                outcome.undelivered = True
                added.append(LogEvent.new(outcome))
        added += await self._kept_results(log, cut.kept)
        now = self._clock.now()
        for event in added:
            event.at = now
        added += [_ask_again(request, now) for request in cut.to_ask if request.decided >= cut.seq]
        made = dict(enumerate(added, cut.seq))
        made |= {int(r.decided): _ask_again(r, now) for r in cut.to_ask if r.decided < cut.seq}
        rows = [(seq, e.at, e.type, e.name, e.data.decode()) for seq, e in made.items()]
        last = cut.seq + len(added) - 1
        columns, until = zip(*rows, strict=True), _END if is_retry else cut.step.began
        await self._db.fetch(_COPY, log.run_id, new_id, cut.seq, last, is_retry, *columns, until)
        self._notifier.notify(WORK)

    async def _kept_results(self, log: Outline, steps: list[Step]) -> list[LogEvent]:
        made_for = {int(step.ended): step.fingerprint for step in steps}
        return [
            LogEvent.new(ResultKept(**asdict(e.read(StepCompleted)), fingerprint=made_for[e.seq]))
            for e in await self._events.at(log.run_id, list(made_for))
        ]


def _ask_again(request: Request, now: datetime) -> LogEvent:
    """The answer that has the workflow make its request anew.

    It bears the time of the request, so that it comes before a time-out that has passed since.
    """
    asked, at = request.asked, request.event.at
    again = {
        "title": asked.title,
        "description": asked.description,
        "arguments_schema": asked.arguments_schema,
        "alias": asked.alias,
        "data": asked.approval_data,
        "timeout": asked.expires_at and (asked.expires_at - at).total_seconds(),
    }
    decision = ApprovalResolved(asked.approval_key, "superseded", now, ask_again=again)
    return LogEvent.new(decision, at)
