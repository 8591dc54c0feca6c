"""Finding runs."""

from datetime import datetime
from typing import Self

import msgspec

from highway_engine.core.errors import Failure, NotFound
from highway_engine.core.events import LogEvent
from highway_engine.core.runs import FINAL_STATUSES, RunInfo, Status, status_after
from highway_engine.core.values import JsonObject, decode
from highway_engine.store.database.pool import IS, Database, Row
from highway_engine.store.log.fences import Fence, is_current

RUN_INFO = """r.id::text, r.tenant_id, r.workflow_name, r.definition_id::text,
    r.parent_id::text, r.root_id::text"""

_STATE = f"""{RUN_INFO}, r.runtime, r.status, r.current_step, r.created_at, r.updated_at,
    r.ended_at, r.last_seq"""

CANCEL_KEY = "cancel"
"""The key of a run's one `cancel_requested`."""

_CANCEL_WAITS = (
    " A request to cancel waits until the run can go on and clean up. "
    "To end it now, with no clean-up, cancel it with force."
)

# The event by which a restore paused the run, unless the run has been let go since.
HOLD = """
select payload from events hold
where run_id = r.id and type = 'workflow_paused' and name = 'restored' and not exists (
    select from events
    where run_id = r.id and seq > hold.seq and type in ('workflow_resumed', 'cancel_requested')
) limit 1
"""

_TROUBLE = f"""case r.status
    when 'paused' then ({HOLD})
    when 'failed' then (select payload from events where run_id = r.id and seq = r.last_seq)
    when 'parked' then (
        select payload from events
        where run_id = r.id and type = 'workflow_parked' and name = 'parked'
        order by seq desc limit 1
    ) end as trouble,
    case when r.status = 'parked' then (
        select true from events where run_id = r.id and key = '{CANCEL_KEY}'
    ) end as cancel_waits"""

_GET = f"select {_STATE} from runs r where id = $2 and tenant_id {IS} $1"

_DESCRIBE = f"""
select {_STATE}, {_TROUBLE},
    (select payload from events where run_id = r.id and seq = 1) as started,
    (select payload from events where run_id = r.id and seq = r.last_seq and r.status = 'completed')
        as completed
from runs r where id = $2 and tenant_id {IS} $1
"""

# Each phase is one range of the index, so a rare status is as quick to list as a common one.
# The statuses are in a subquery, or a planner that expects none of them would scan the table.
_LIST = f"""
select {_STATE}, {_TROUBLE}
from unnest($2::text[]) as wanted (phase), lateral (
    select * from runs
    where tenant_id = $1 and phase = wanted.phase
        and (created_at, id) < (coalesce($3, 'infinity'::timestamptz), $4::uuid)
        and created_at >= coalesce($5, '-infinity'::timestamptz)
        and ($6::text[] is null or status in (select unnest($6)))
        and ($7::text is null or workflow_name = $7)
        and ($8::uuid is null or parent_id = $8)
        and (not $11 or exists (select from model_calls where root_id = runs.id))
    order by created_at desc, id desc limit $9::bigint + $10::bigint
) r
order by r.created_at desc, r.id desc limit $9 offset $10
"""

# A statement of its own gets a plan of its own, which uses the index of parents or of names.
_LIST_CHILDREN = _LIST.replace("$8::uuid is null or ", "")
_LIST_NAMED = _LIST.replace("$7::text is null or ", "")

_IS_CURRENT = f"select {is_current('$1', '$2', '$3')}"

_LINEAGE = """
with recursive lineage as (
    select parent_id, runtime from runs where id = $1
    union all select r.parent_id, r.runtime from runs r join lineage l on r.id = l.parent_id
)
select count(*) as depth, min(runtime) as runtime from lineage
"""

_ACTIVE = (Status.PENDING, Status.RUNNING, Status.SLEEPING)


def info_of(row: Row) -> RunInfo:
    return RunInfo(row[0], row[1], row[2], row[3], row[4], row[5])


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
        run = cls(info_of(row), row[6], Status(row[7]), row[8], row[9], row[10], row[11], row[12])
        if started := row.get("started"):
            run.inputs = decode(started)["inputs"]
        if completed := row.get("completed"):
            run.result = decode(completed)
        if trouble := row.get("trouble"):
            run.error = decode(trouble)["error"]
            if row["cancel_waits"]:
                run.error["message"] += _CANCEL_WAITS
        return run

    @property
    def has_ended(self) -> bool:
        return self.status in FINAL_STATUSES

    def end_with(self, final: LogEvent) -> None:
        """Catch up with the run's last event, to save reading it again."""
        self.status = status_after(final)
        self.updated_at = self.ended_at = final.at
        self.current_step, self.last_seq = None, final.seq
        self.result = final.payload if self.status is Status.COMPLETED else None
        self.error = final.payload["error"] if self.status is Status.FAILED else None


class RunFilter(msgspec.Struct):
    statuses: list[Status] | None = None
    workflow_name: str | None = None
    parent_id: str | None = None
    used_model: bool = False
    since: datetime | None = None
    before: tuple[datetime, str] | None = None
    """The creation time and id of the last run on the previous page."""


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def get(self, tenant_id: str, run_id: str) -> Run:
        return await self._one(_GET, tenant_id, run_id)

    async def describe(self, tenant_id: str, run_id: str) -> Run:
        """The run with its inputs, result and error."""
        return await self._one(_DESCRIBE, tenant_id, run_id)

    async def missing(self, run_ids: list[str]) -> set[str]:
        """Those that were deleted, or never started."""
        rows = await self._db.fetch("select id::text from runs where id = any($1)", run_ids)
        return set(run_ids) - {row[0] for row in rows}

    async def depth_and_runtime(self, run_id: str) -> tuple[int, str]:
        (row,) = await self._db.fetch(_LINEAGE, run_id)
        return row["depth"], row["runtime"]

    async def is_current(self, source: Fence) -> bool:
        return bool(await self._db.fetchval(_IS_CURRENT, *msgspec.structs.astuple(source)))

    async def find(self, tenant_id: str, by: RunFilter, limit: int, offset: int = 0) -> list[Run]:
        """Newest first, without inputs or results."""
        phases = {"active" if status in _ACTIVE else status for status in by.statuses or Status}
        rows = await self._db.fetch(
            _LIST_CHILDREN if by.parent_id else _LIST_NAMED if by.workflow_name else _LIST,
            tenant_id,
            phases,
            *(by.before or (None, None)),
            by.since,
            by.statuses,
            by.workflow_name,
            by.parent_id,
            limit,
            offset,
            by.used_model,
        )
        return [Run.from_row(row) for row in rows]

    async def _one(self, sql: str, tenant_id: str, run_id: str) -> Run:
        row = await self._db.fetchrow(sql, tenant_id, run_id)
        if row is None:
            raise no_such_run(run_id)
        return Run.from_row(row)
