"""Parents and children. Every method is safe to repeat, since a crash may repeat it."""

from contextlib import suppress

from highway_engine.core.errors import Conflict, LimitExceeded, NotFound, describe
from highway_engine.core.events import EventType, LogEvent, inbox_name
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.limits import MAX_CHILD_DEPTH
from highway_engine.core.runs import RunInfo, Status
from highway_engine.core.values import JsonObject
from highway_engine.store.database.pool import Database
from highway_engine.store.runs.control import Control
from highway_engine.store.runs.queries import Run, Runs
from highway_engine.store.tenants.definitions import Definitions, Target

_LINEAGE = """
with recursive lineage as (
    select parent_id, runtime from runs where id = $1
    union all select r.parent_id, r.runtime from runs r join lineage l on r.id = l.parent_id
)
select count(*), min(runtime) from lineage
"""

# Climbs past sub-agents, to the run that declared them.
_DECLARED_IN_PYTHON = """
with recursive lineage as (
    select parent_id, workflow_name, definition_id from runs where id = $1
    union all
    select r.parent_id, r.workflow_name, r.definition_id
    from runs r join lineage l on r.id = l.parent_id
    where l.workflow_name = $2 and l.definition_id is null
)
select exists (select from lineage where workflow_name <> $2 and definition_id is null)
"""

_UNFINISHED = "select id::text from runs where parent_id = $1 and ended_at is null"


class ChildRuns:
    def __init__(
        self, db: Database, runs: Runs, control: Control, definitions: Definitions
    ) -> None:
        self._db = db
        self._runs = runs
        self._control = control
        self._definitions = definitions

    async def start_child(
        self, parent: RunInfo, run_id: str, name: str, inputs: JsonObject, is_python: bool
    ) -> None:
        ((depth, runtime),) = await self._db.fetch(_LINEAGE, parent.id)
        if depth > MAX_CHILD_DEPTH:
            raise LimitExceeded(f"Child workflows nest at most {MAX_CHILD_DEPTH} deep.")
        tenant_id = parent.tenant_id
        target = Target(name) if is_python else await self._definitions.resolve(tenant_id, name)
        root_id = parent.root_id or parent.id
        child = RunInfo(run_id, tenant_id, target.name, target.definition_id, parent.id, root_id)
        await self._control.start(child, inputs, runtime)

    async def cancel_child(self, parent: RunInfo, run_id: str) -> None:
        with suppress(Conflict):
            await self._control.cancel(
                parent.tenant_id, run_id, "Its parent no longer waits for it.", by=parent.id
            )

    async def is_declared_in_python(self, run: RunInfo) -> bool:
        """Whether it is a Python workflow, or a sub-agent of one at any depth."""
        return run.definition_id is None and bool(
            await self._db.fetchval(_DECLARED_IN_PYTHON, run.id, SUB_AGENT)
        )

    async def wrap_up(self, run: RunInfo) -> None:
        """After a run's end: tell its parent, and cancel the children that it leaves behind."""
        with suppress(Conflict, NotFound):
            if run.parent_id:
                ended = await self._runs.describe(run.tenant_id, run.id)
                name = inbox_name(EventType.CHILD_ENDED, run.id)
                await self._control.add(run.tenant_id, run.parent_id, _report(ended, name), name)
        for (child_id,) in await self._db.fetch(_UNFINISHED, run.id):
            with suppress(NotFound):
                await self.cancel_child(run, child_id)


def _report(child: Run, name: str) -> LogEvent:
    output = child.result and child.result["output"]
    report = {"run_id": child.info.id, "status": child.status, "output": output}
    try:
        return LogEvent.of(EventType.CHILD_ENDED, report | {"error": child.error}, name)
    except LimitExceeded as error:
        failed = {"status": Status.FAILED, "output": None, "error": describe(error)}
        return LogEvent.of(EventType.CHILD_ENDED, report | failed, name)
