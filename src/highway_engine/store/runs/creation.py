"""The one statement that creates runs. `admission.py` decides whether a run may be created."""

import asyncio
import secrets
from datetime import datetime
from functools import partial
from typing import Protocol

import msgspec

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Unavailable
from highway_engine.core.events import LogEvent, WorkflowStarted
from highway_engine.core.runs import RunInfo, Status
from highway_engine.core.values import JsonObject
from highway_engine.store.database.group_commit import GroupCommit
from highway_engine.store.database.locks import locked_runs
from highway_engine.store.database.notifier import GATES, WORK, Notifier
from highway_engine.store.database.pool import Connection, Database
from highway_engine.store.runs.placement import PLAIN, Placement
from highway_engine.store.runs.queries import Run

# A run is skipped if its id is taken or its parent has ended. One with no payload gets no event.
# $16 has the tickets of each gated run, by its id.
_CREATE = """
with batch as (
    select n.*, (select id from workers where id = n.worker) as owner from unnest(
        $1::uuid[], $2::text[], $3::text[], $4::uuid[], $5::uuid[], $6::uuid[], $7::text[],
        $8::text[], $9::text[], $10::text[], $11::int2[], $12::bool[], $13::timestamptz[],
        $14::json[], $15::int[]
    ) as n (
        id, tenant_id, workflow_name, definition_id, parent_id, root_id, runtime, user_id, context,
        queue, priority, is_gated, at, payload, worker
    )
), created as (
    insert into runs (
        id, tenant_id, workflow_name, definition_id, parent_id, root_id, runtime, user_id, context,
        queue, priority, is_gated, has_tickets, created_at, updated_at, due_at, owner, epoch, status
    )
    select id, tenant_id, workflow_name, definition_id, parent_id, root_id, runtime, user_id,
        context::json, queue, priority, is_gated, is_gated,
        coalesce(at, now()), coalesce(at, now()), least(at, now()), owner, (owner is not null)::int,
        case when owner is null then 'pending' else 'running' end
    from batch
    where (select set_lock_timeout())
        and (parent_id is null or (select ended_at is null from runs where id = batch.parent_id))
    on conflict (id) do nothing
    returning id, owner, is_gated, priority
), started as (
    insert into events (run_id, seq, at, type, payload)
    select id, 1, at, 'workflow_started', payload from batch
    where payload is not null and id in (select id from created)
)
select id::text, owner,
    case when is_gated then issue_tickets(id, priority, $16::jsonb -> id::text) end
from created
"""


class RunToCreate(msgspec.Struct):
    run: RunInfo
    runtime: str
    started: LogEvent
    placement: Placement = PLAIN

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def tenant_id(self) -> str:
        return self.run.tenant_id

    @property
    def size(self) -> int:
        return len(self.started.data)


class LocalWorker(Protocol):
    """A worker in this process, which may own a run from its creation and so need not claim it."""

    def offer(self, batch: list[RunToCreate]) -> list[int | None]:
        """For each run, the worker's id if it wants to own it."""

    def take_new(self, worker_id: int, new: RunToCreate) -> None:
        """The run was created with this worker as its owner."""

    def recheck_ownership(self) -> None:
        """The database's reply was lost, so the worker may own runs that it was not told of."""


class RunCreator:
    def __init__(self, db: Database, notifier: Notifier, clock: Clock) -> None:
        self._db = db
        self._notifier = notifier
        self._clock = clock
        self.commits = GroupCommit(self._create_batch, partial(locked_runs, db))
        self.local_worker: LocalWorker | None = None
        self.lock = asyncio.Lock()
        """Held while the local worker may own runs that it has not been told of."""

    async def create(
        self, run: RunInfo, inputs: JsonObject, runtime: str, placement: Placement = PLAIN
    ) -> Run | None:
        """None if the run exists already, or its parent has ended."""
        at = self._clock.now()
        started = _started(run, inputs, placement, at)
        if await self.commits.submit(RunToCreate(run, runtime, started, placement)):
            return Run(run, runtime, Status.PENDING, None, at, at, None, last_seq=1, inputs=inputs)
        return None

    async def create_within(
        self,
        connection: Connection,
        run: RunInfo,
        runtime: str,
        inputs: JsonObject | None,
        placement: Placement,
    ) -> bool:
        """False if the run exists. With no `inputs`, the transaction must go on to fill its log."""
        started = None if inputs is None else _started(run, inputs, placement, self._clock.now())
        columns = [[value] for value in _row(run, runtime, placement, started)]
        tickets = _tickets({run.id: placement})
        return bool(await connection.fetch(_CREATE, *columns, [None], tickets))

    def announce(self, placement: Placement) -> None:
        """Call this once a run that has no owner is committed."""
        self._notifier.notify(GATES if placement.tickets else WORK)

    async def _create_batch(self, batch: list[RunToCreate]) -> list[bool]:
        async with self.lock:
            workers = self.local_worker.offer(batch) if self.local_worker else [None] * len(batch)
            rows = [_row(new.run, new.runtime, new.placement, new.started) for new in batch]
            tickets = _tickets({new.run_id: new.placement for new in batch})
            try:
                created = await self._db.fetch(_CREATE, *zip(*rows, strict=True), workers, tickets)
            except Unavailable:
                if self.local_worker:
                    self.local_worker.recheck_ownership()
                raise
            owners = {row["id"]: row["owner"] for row in created}
            for new in batch:
                if self.local_worker and (owner := owners.get(new.run_id)):
                    self.local_worker.take_new(owner, new)
        for new in batch:
            if owners.get(new.run_id, 0) is None:
                self.announce(new.placement)
        return [new.run_id in owners for new in batch]


def _started(run: RunInfo, inputs: JsonObject, placement: Placement, at: datetime) -> LogEvent:
    seed, context = secrets.token_hex(8), run.identity.context
    started = WorkflowStarted(
        run.workflow_name, inputs, seed, run.user_id, context, placement.is_queued
    )
    event = LogEvent.new(started, at)
    event.seq = 1
    return event


def _tickets(placements: dict[str, Placement]) -> str | None:
    gated = {run_id: each.tickets for run_id, each in placements.items() if each.tickets}
    return msgspec.json.encode(gated).decode() if gated else None


def _row(
    run: RunInfo, runtime: str, placement: Placement, started: LogEvent | None
) -> tuple[object, ...]:
    names = run.id, run.tenant_id, run.workflow_name, run.definition_id, run.parent_id, run.root_id
    place = placement.queue, placement.priority, bool(placement.tickets)
    first_event = (started.at, started.data) if started else (None, None)
    return *names, runtime, run.user_id, run.identity.context_json, *place, *first_event
