"""Parents and children. Every method is safe to repeat, since a crash may repeat it."""

from contextlib import suppress

from highway_engine.core.errors import Conflict, LimitExceeded, NotFound, describe
from highway_engine.core.events import EventType, LogEvent, inbox_name
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.database.pool import Database
from highway_engine.store.runs.control import RunControl
from highway_engine.store.runs.queries import Run, Runs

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
    def __init__(self, db: Database, runs: Runs, control: RunControl) -> None:
        self._db = db
        self._runs = runs
        self._control = control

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

    async def after_end(self, run: RunInfo) -> None:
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
