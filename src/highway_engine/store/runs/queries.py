"""Finding runs."""

from datetime import datetime
from typing import Self

import msgspec
from msgspec.structs import replace

from highway_engine.core.errors import Failure, NotFound
from highway_engine.core.events import LogEvent, WorkflowFailed
from highway_engine.core.runs import FINAL_STATUSES, Identity, RunInfo, Status, status_after
from highway_engine.core.values import JsonObject, decode
from highway_engine.store.database.pool import Database, Row
from highway_engine.store.log.fences import Fence

CANCEL_KEY = "cancel"
"""The key of a run's one `cancel_requested`."""

_CANCEL_WAITS = (
    " A request to cancel waits until the run can go on and clean up. "
    "To end it now, with no clean-up, cancel it with force."
)

# No index serves `is not distinct from`. With `=`, a plan made while the table was small might go
# through all of the tenant's runs, until the next ANALYZE.
_GET = """
select id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    runtime, status, current_step, created_at, updated_at, ended_at, last_seq
from runs where id = $2 and tenant_id is not distinct from $1
"""

_DESCRIBE = """
select id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    runtime, shown_status(id, status, definition_id) as status, current_step,
    created_at, updated_at, ended_at, last_seq,
    error_payload, is_cancel_pending,
    (select payload from events where run_id = r.id and seq = 1) as started,
    (select payload from events where run_id = r.id and seq = r.last_seq and r.status = 'completed')
        as completed
from runs r, run_error(r.id, r.status, r.last_seq)
where id = $2 and tenant_id is not distinct from $1
"""

# Each phase is one range of an index, so a rare status is as quick to list as a common one.
# The statuses are in a subquery, or a planner that expects none of them would scan the table.
# Only the branch of the union that $19 names runs. Each has a plan of its own.
_LIST = """
with matching as not materialized (
    select * from runs
    where tenant_id = $1
        and (created_at, id) < (coalesce($3, 'infinity'::timestamptz), $4::uuid)
        and created_at >= coalesce($5, '-infinity'::timestamptz)
        and ($6::text[] is null or shown_status(id, status, definition_id) in (select unnest($6)))
        and ($7::text[] is null or workflow_name = any($7))
        and ($8::uuid is null or parent_id = $8)
        and ($12::text is null or user_id = $12)
        and (not $13 or parent_id is null)
        and (not $18 or (select title from conversations where run_id = runs.id) is not null)
        and (not $11 or exists (select from model_calls where root_id = runs.id))
)
select id::text, tenant_id, workflow_name, definition_id::text, parent_id::text, root_id::text,
    user_id, context::text,
    runtime, shown_status(id, status, definition_id) as status, current_step,
    created_at, updated_at, ended_at, last_seq,
    error_payload, is_cancel_pending
from (
    select found.* from unnest($2::text[]) as wanted (phase), lateral (
        (
            select * from matching
            where $19::text = 'parent' and phase = wanted.phase and parent_id = $8
            order by created_at desc, id desc limit $9::bigint + $10::bigint
        ) union all (
            select * from matching where $19 = 'user' and phase = wanted.phase and user_id = $12
            order by created_at desc, id desc limit $9 + $10
        ) union all (
            select named.* from unnest($7) as each (name), lateral (
                select * from matching where phase = wanted.phase and workflow_name = each.name
                order by created_at desc, id desc limit $9 + $10
            ) named where $19 = 'name'
        ) union all (
            select * from matching where $19 = 'tenant' and phase = wanted.phase
            order by created_at desc, id desc limit $9 + $10
        )
    ) found
    union all (
        select found.* from (
            select distinct created_at, run_id
            from search_matches(search_owners($1, $12), $14, $15, $16)
            where $17::uuid[] is null or run_id in (select unnest($17))
            order by created_at desc, run_id desc
        ) said, lateral (select * from matching where id = said.run_id offset 0) found
        where $19 = 'words' order by said.created_at desc, said.run_id desc limit $9 + $10
    ) union all (
        select found.* from unnest($17) as each (run_id),
            lateral (select * from matching where id = each.run_id offset 0) found
        where $19 = 'ids' order by created_at desc, id desc limit $9 + $10
    ) union all (
        select found.* from (
            select created_at, run_id from conversations
            where tenant_id = $1 and title is not null
                and (created_at, run_id) < (coalesce($3, 'infinity'), $4)
                and created_at >= coalesce($5, '-infinity')
            order by created_at desc, run_id desc
        ) chat, lateral (select * from matching where id = chat.run_id offset 0) found
        where $19 = 'conversations' order by chat.created_at desc, chat.run_id desc limit $9 + $10
    )
) r, run_error(r.id, r.status, r.last_seq)
order by r.created_at desc, r.id desc limit $9 offset $10
"""

_ACTIVE = (Status.PENDING, Status.RUNNING, Status.SLEEPING)
_SEARCH_LEVELS = (1, 2, 3, 4, 5, None)  # those of `search_periods`, then all time


def info_of(row: Row) -> RunInfo:
    return RunInfo(
        row["id"],
        row["tenant_id"],
        row["workflow_name"],
        row["definition_id"],
        row["parent_id"],
        row["root_id"],
        Identity(row["user_id"], row["context"]),
    )


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id}. `GET /workflows` lists this tenant's runs.")


class Run(msgspec.Struct):
    info: RunInfo
    runtime: str
    status: Status
    current_step: str | None
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None
    last_seq: int
    inputs: JsonObject | None = None
    result: JsonObject | None = None
    error: Failure | None = None

    @classmethod
    def from_row(cls, row: Row) -> Self:
        run = cls(
            info=info_of(row),
            runtime=row["runtime"],
            status=Status(row["status"]),
            current_step=row["current_step"],
            created_at=row["created_at"],
            updated_at=row["updated_at"],
            ended_at=row["ended_at"],
            last_seq=row["last_seq"],
        )
        if started := row.get("started"):
            run.inputs = decode(started)["inputs"]
        if completed := row.get("completed"):
            run.result = decode(completed)
        if error_payload := row.get("error_payload"):
            run.error = decode(error_payload)["error"]
            if row["is_cancel_pending"]:
                run.error["message"] += _CANCEL_WAITS
        return run

    @property
    def has_ended(self) -> bool:
        return self.status in FINAL_STATUSES

    def end_with(self, final: LogEvent) -> None:
        """Apply the run's final event, to save reading the run again."""
        self.status = status_after(final)
        self.updated_at = self.ended_at = final.at
        self.current_step, self.last_seq = None, final.seq
        self.result = final.payload if self.status is Status.COMPLETED else None
        self.error = final.read(WorkflowFailed).error if self.status is Status.FAILED else None


class RunFilter(msgspec.Struct):
    statuses: list[Status] | None = None
    ids: list[str] | None = None
    workflow_names: list[str] | None = None
    parent_id: str | None = None
    user_id: str | None = None
    only_roots: bool = False
    only_conversations: bool = False
    terms: list[str] | None = None
    """From `terms_to_find`. With an empty list, nothing matches."""
    used_model: bool = False
    since: datetime | None = None
    before: tuple[datetime, str] | None = None
    """The creation time and id of the last run on the previous page."""

    @property
    def narrowest(self) -> str:
        """The filter whose index is likely to have the fewest runs that the others turn away."""
        is_given = {
            "words": self.terms is not None,
            "ids": self.ids is not None,
            "parent": self.parent_id is not None,
            "user": self.user_id is not None,
            "name": self.workflow_names is not None,
            "conversations": self.only_conversations
            and Status.COMPLETED in (self.statuses or Status),
        }
        return next((name for name, given in is_given.items() if given), "tenant")


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def get(self, tenant_id: str, run_id: str) -> Run:
        return await self._one(_GET, tenant_id, run_id)

    async def describe(self, tenant_id: str, run_id: str) -> Run:
        """The run with its inputs, result and error."""
        return await self._one(_DESCRIBE, tenant_id, run_id)

    async def missing(self, run_ids: list[str]) -> set[str]:
        """The ids, among these, of runs that were deleted or never started."""
        rows = await self._db.fetch("select id::text from runs where id = any($1)", run_ids)
        return set(run_ids) - {row["id"] for row in rows}

    async def is_current(self, fence: Fence) -> bool:
        """Whether the writer that holds this fence may still act for its run."""
        sql = "select id from valid_fence($1, $2, $3)"
        return bool(await self._db.fetch(sql, fence.run_id, fence.fencing_token, fence.end_key))

    async def find(self, tenant_id: str, by: RunFilter, limit: int, offset: int = 0) -> list[Run]:
        """Newest first, without inputs or results."""
        if by.terms is None:
            return await self._list(tenant_id, by, limit, offset)
        newest = await self._list(tenant_id, replace(by, terms=None), 1)
        if not (newest and by.terms):
            return []
        # A common word has too many matches to sort, so look at ever longer periods.
        for level in _SEARCH_LEVELS[-2:] if by.user_id else _SEARCH_LEVELS:
            runs = await self._list(tenant_id, by, limit, offset, (newest[0].created_at, level))
            if len(runs) == limit:
                break
        return runs

    async def _list(
        self,
        tenant_id: str,
        by: RunFilter,
        limit: int,
        offset: int = 0,
        period: tuple[datetime | None, int | None] = (None, None),
    ) -> list[Run]:
        phases = {"active" if status in _ACTIVE else status for status in by.statuses or Status}
        rows = await self._db.fetch(
            _LIST,
            tenant_id,
            phases,
            *(by.before or (None, None)),
            by.since,
            by.statuses,
            by.workflow_names,
            by.parent_id,
            limit,
            offset,
            by.used_model,
            by.user_id,
            by.only_roots,
            by.terms,
            *period,
            by.ids,
            by.only_conversations,
            by.narrowest,
        )
        return [Run.from_row(row) for row in rows]

    async def _one(self, sql: str, tenant_id: str, run_id: str) -> Run:
        row = await self._db.fetchrow(sql, tenant_id, run_id)
        if row is None:
            raise no_such_run(run_id)
        return Run.from_row(row)
