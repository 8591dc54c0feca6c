"""What a parent and its children do to each other. Every method is safe to repeat after a crash."""

from contextlib import suppress

from highway_engine.core.errors import Conflict, LimitExceeded, NotFound, describe
from highway_engine.core.events import ChildEnded, LogEvent
from highway_engine.core.grants import SUB_AGENT
from highway_engine.core.runs import RunInfo, Status
from highway_engine.store.database.pool import Database
from highway_engine.store.runs.control import RunControl
from highway_engine.store.runs.queries import Run, Runs

# Looks at the nearest run of the lineage that is not a sub-agent.
_IS_DECLARED_IN_PYTHON = """
select definition_id is null from run_lineage($1)
where workflow_name <> $2 or definition_id is not null order by depth limit 1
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
        """Whether the run is a Python workflow, or a sub-agent of one at any depth."""
        return run.definition_id is None and bool(
            await self._db.fetchval(_IS_DECLARED_IN_PYTHON, run.id, SUB_AGENT)
        )

    async def after_end(self, run: RunInfo) -> None:
        """Tell the run's parent that it has ended, and cancel its unfinished children."""
        with suppress(Conflict, NotFound):
            if run.parent_id:
                ended = _child_ended(await self._runs.describe(run.tenant_id, run.id))
                await self._control.add(run.tenant_id, run.parent_id, ended, key=ended.name)
        for child in await self._db.fetch(_UNFINISHED, run.id):
            with suppress(NotFound):
                await self.cancel_child(run, child["id"])


def _child_ended(child: Run) -> LogEvent:
    output = child.result and child.result["output"]
    try:
        return LogEvent.new(ChildEnded(child.info.id, child.status, output, child.error))
    except LimitExceeded as error:
        return LogEvent.new(ChildEnded(child.info.id, Status.FAILED, None, describe(error)))
