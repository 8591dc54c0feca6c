"""Parks runs that no worker is executing, and that therefore cannot park themselves."""

from highway_engine.core.errors import EngineError, describe
from highway_engine.core.events import LogEvent, WorkflowParked
from highway_engine.core.runs import Status
from highway_engine.store.database.pool import Database
from highway_engine.store.log.writer import Append, LogWriter

# A run is stranded if it belongs to another runtime than $1, and that runtime has no worker.
# The order keeps the plan to that runtime's part of an index, clear of this one's backlog.
_STRANDED = """
select id::text, runtime from (
    select unnest(array['native', 'temporal']) except select $1 except select runtime from workers
) unserved (name), lateral (
    select id, runtime from runs
    where runtime = unserved.name and claim_at <= now() - interval '3 seconds' and phase = 'active'
    order by claim_queue(queue, is_gated, ended_at), priority, claim_at
    limit 1000 for no key update skip locked
) r
"""

_COUNT_STRANDED = """
select runtime, count(*) from runs
where tenant_id in (select id from tenants) and phase in ('active', 'paused', 'parked')
    and runtime <> $1 and runtime not in (select runtime from workers)
group by runtime
"""


class Stranded(EngineError):
    code = "stranded"


def how_to_serve(runtime: str) -> str:
    setting = "unset" if runtime == "native" else "set"
    return f"Start `hwe worker` with HWE_TEMPORAL_ADDRESS {setting}"


class Parking:
    def __init__(self, db: Database, log: LogWriter) -> None:
        self._db = db
        self._log = log

    async def park(self, run_id: str, error: EngineError) -> None:
        """The run stays due, and its runtime resumes it as soon as it can."""
        tenant_id = await self._db.fetchval("select tenant_id from runs where id = $1", run_id)
        parked = [LogEvent.new(WorkflowParked(describe(error)))]
        active = "pending running sleeping"
        await self._log.append(
            Append(run_id, tenant_id, parked, only_if=active, status=Status.PARKED)
        )

    async def park_stranded(self, own_runtime: str) -> None:
        """Park the runs that have work to do on another runtime, which has no worker."""
        for row in await self._db.fetch(_STRANDED, own_runtime):
            runtime = row["runtime"]
            reason = (
                f"This run began on the {runtime} runtime, which has no worker now. "
                f"{how_to_serve(runtime)}, and the run goes on."
            )
            await self.park(row["id"], Stranded(reason))

    async def count_stranded(self, own_runtime: str) -> dict[str, int]:
        """How many unfinished runs each other runtime has, if it has no worker."""
        rows = await self._db.fetch(_COUNT_STRANDED, own_runtime)
        return {row["runtime"]: row["count"] for row in rows}
