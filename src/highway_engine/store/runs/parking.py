"""Setting a run aside from outside, when nothing that could say so is running it."""

from highway_engine.core.errors import EngineError, describe
from highway_engine.core.events import EventType, LogEvent
from highway_engine.core.runs import Status
from highway_engine.store.database.pool import Database
from highway_engine.store.log.writer import Append, LogWriter

_ACTIVE = "pending running sleeping"

_UNSERVED = "runtime <> $1 and runtime not in (select runtime from workers)"

_STRANDED = f"""
select id::text, runtime from runs
where claim_at <= now() - interval '3 seconds' and phase = 'active' and {_UNSERVED}
limit 1000 for no key update skip locked
"""

_UNFINISHED = f"""
select runtime, count(*) from runs
where tenant_id in (select id from tenants) and phase in ('active', 'paused', 'parked')
    and {_UNSERVED}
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
        parked = LogEvent.of(EventType.WORKFLOW_PARKED, {"error": describe(error)}, "parked")
        await self._log.append(Append(run_id, tenant_id, [parked], None, _ACTIVE, Status.PARKED))

    async def park_stranded(self, own_runtime: str) -> None:
        """Park the runs that have work to do on another runtime, which has no worker."""
        for run_id, runtime in await self._db.fetch(_STRANDED, own_runtime):
            reason = (
                f"This run began on the {runtime} runtime, which has no worker now. "
                f"{how_to_serve(runtime)}, and the run goes on."
            )
            await self.park(run_id, Stranded(reason))

    async def count_stranded(self, own_runtime: str) -> dict[str, int]:
        """How many unfinished runs each other runtime has, if it has no worker."""
        return {row[0]: row[1] for row in await self._db.fetch(_UNFINISHED, own_runtime)}
