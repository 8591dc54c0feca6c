"""A run as clients see it."""

from highway_engine.core.values import JsonObject
from highway_engine.schemas.runs import RunView
from highway_engine.store.runs.queries import Run


def run_view(run: Run, warnings: list[JsonObject] | None = None) -> RunView:
    return RunView(
        workflow_run_id=run.info.id,
        workflow_name=run.info.workflow_name,
        status=run.status,
        current_step=None if run.has_ended else run.current_step,
        inputs=run.inputs,
        result=run.result,
        error=run.error,
        progress={"events": run.last_seq},
        parent_run_id=run.info.parent_id,
        definition_id=run.info.definition_id,
        runtime=run.runtime,
        created_at=run.created_at,
        updated_at=run.updated_at,
        ended_at=run.ended_at,
        last_seq=run.last_seq,
        warnings=warnings or None,
    )
