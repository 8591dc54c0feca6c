"""Removing runs, so that no table keeps any of their text."""

from contextlib import suppress
from datetime import datetime, timedelta

from highway_engine.core.clock import Clock
from highway_engine.core.errors import Conflict, EngineError, Unavailable
from highway_engine.store.database.locks import is_lock_timeout, when_unlocked
from highway_engine.store.database.pool import Database
from highway_engine.store.files.catalog import Files
from highway_engine.store.runs.queries import Run

# A run is deleted with its descendants, since a parent's log holds its children's inputs and
# results. Its tokens go too, since a reused idempotency key gives a new run the same id.
# Other tables follow by `on delete cascade`.
_DELETE = """
with recursive tree as (
    select id, id as root, ended_at from runs
    where id = any($1) and (select set_lock_timeout())
    union all select r.id, t.root, r.ended_at from runs r join tree t on r.parent_id = t.id
), deleted as (
    delete from runs where id = any(array(
        select id from tree where root not in (select root from tree where ended_at is null)
    )) returning id, definition_id, runtime
), histories as (
    -- Temporal's list of executions lags a little.
    insert into deleted_histories select id, now() + interval '3 seconds' from deleted
    where runtime = 'temporal' on conflict (run_id) do update set due_at = excluded.due_at
), logs as (
    delete from events where run_id = any(array(select id from deleted))
), lost as (
    delete from lost_steps where run_id = any(array(select id from deleted))
), freed as (
    -- A slot that its gate has not freed yet goes with its ticket.
    update gates set due_at = 'epoch' where id = any(array(
        select gate_id from tickets where run_id = any(array(select id from deleted))
    ))
), unnamed as (
    -- A step's id may hold a user's text. The row keeps its queue going, and goes once called.
    update step_permits set step_id = ticket
    where run_id = any(array(select id from deleted)) and worker_id is null
), access as (
    delete from tokens where run_id = any(array(select id from deleted))
)
select id, definition_id from deleted
"""

# A definition that was submitted inline with a run may hold that run's inputs.
_DELETE_UNUSED = """
delete from definitions d where id in (
    select id from definitions where id = any($1) and not registered for update skip locked
)
and not exists (select from runs where definition_id = d.id)
and not exists (
    select from schedules s where s.tenant_id = d.tenant_id and s.workflow_name = d.name
)
"""

_EXPIRED = """
select r.id from tenants t, unnest(array['completed', 'failed', 'cancelled']) as final (phase),
lateral (
    select id from runs
    where tenant_id = t.id and phase = final.phase and created_at < $1
        and ended_at < $1 and parent_id is null
    order by created_at limit 200
) r limit 200
"""

_LEASE_HISTORIES = """
update deleted_histories set due_at = now() + interval '30 seconds' where run_id = any(array(
    select run_id from deleted_histories where due_at <= now()
    order by due_at limit 20 for update skip locked
)) returning run_id::text, due_at
"""


class Deletion:
    def __init__(self, db: Database, files: Files, clock: Clock) -> None:
        self._db = db
        self._files = files
        self._clock = clock

    async def delete(self, run: Run) -> None:
        if run.info.root_id:
            raise Conflict(f"A child is deleted with its root run. Delete run {run.info.root_id}.")
        if not await when_unlocked(run.info.id, self._delete, [run.info.id]):
            raise Conflict("The run, or a child of it, has not ended. Cancel it first.")
        with suppress(EngineError):  # the run is gone, and a worker's sweep tries again
            await self._files.sweep()

    async def delete_older_than(self, age: timedelta) -> None:
        before = self._clock.steady.now() - age
        while expired := await self._db.fetch(_EXPIRED, before):
            if not await self.delete_ended([row["id"] for row in expired]):
                return

    async def lease_histories(self) -> list[tuple[str, datetime]]:
        """Deleted runs that Temporal may still hold, each with the time of its next try."""
        return [(row["run_id"], row["due_at"]) for row in await self._db.fetch(_LEASE_HISTORIES)]

    async def forget_history(self, run_id: str, leased_until: datetime) -> None:
        sql = "delete from deleted_histories where run_id = $1 and due_at = $2"
        await self._db.fetch(sql, run_id, leased_until)

    async def delete_ended(self, root_ids: list[str]) -> int:
        """How many were deleted. A tree with an unended or locked run is left for the next time."""
        try:
            return await self._delete(root_ids)
        except Unavailable as error:
            if not is_lock_timeout(error):
                raise
        if not (half := len(root_ids) // 2):
            return 0
        return sum([await self.delete_ended(ids) for ids in (root_ids[:half], root_ids[half:])])

    async def _delete(self, root_ids: list[str]) -> int:
        async with self._db.transaction() as connection:
            deleted = await connection.fetch(_DELETE, root_ids)
            definition_ids = {row["definition_id"] for row in deleted} - {None}
            await connection.execute(_DELETE_UNUSED, list(definition_ids))
        return len(deleted)
