"""Routes that exist for Highway's clients alone."""

from datetime import datetime
from typing import Annotated

import msgspec

from highway_engine.api.routing import Call, route
from highway_engine.core.access import Permission
from highway_engine.core.errors import InvalidInput
from highway_engine.core.runs import Status
from highway_engine.schemas.usage import ModelUsage
from highway_engine.store.runs.queries import Run, RunFilter
from highway_engine.tools.builtin import NO_ARTIFACTS
from highway_engine.tools.http import as_text

_SUMMARY_LENGTH = 500


class AgentRunQuery(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20


class AgentRun(msgspec.Struct):
    workflow_run_id: str
    workflow_name: str
    status: Status
    created_at: datetime
    ended_at: datetime | None
    summary: str | None
    """The start of the agent's summary, or else of the run's error or output."""
    models: list[ModelUsage]


class AgentRuns(msgspec.Struct):
    agent_runs: list[AgentRun]


@route("GET", "/agent-runs", Permission.VIEW_WORKFLOWS)
async def list_agent_runs(call: Call, query: AgentRunQuery) -> AgentRuns:
    """List the runs that have called a model, themselves or through a child, newest first."""
    runs = await call.store.runs.find(call.tenant_id, RunFilter(used_model=True), query.limit)
    return AgentRuns([await _describe(call, run) for run in runs])


@route("POST", "/artifacts", Permission.SUBMIT_WORKFLOWS)
async def refuse_artifact(call: Call) -> None:
    """Always 400: this server runs no uploaded code. Use `hwe worker --import`."""
    raise InvalidInput(NO_ARTIFACTS)


async def _describe(call: Call, run: Run) -> AgentRun:
    info = run.info
    summary = (await call.store.events.variables(info.id, "summary")).get("summary")
    if not summary and run.has_ended:
        run = await call.store.runs.describe(call.tenant_id, info.id)
        summary = run.error["message"] if run.error else run.result and run.result["output"]
    return AgentRun(
        info.id,
        info.workflow_name,
        run.status,
        run.created_at,
        run.ended_at,
        as_text(summary)[:_SUMMARY_LENGTH] or None,
        await call.store.usage.of_run(info.id),
    )
