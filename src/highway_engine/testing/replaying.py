"""Checks new code against the log of a run that old code made."""

from collections.abc import Iterable
from uuid import UUID

from highway_engine.agents.sub_agent import register_sub_agent
from highway_engine.core.errors import ReplayMismatch
from highway_engine.core.events import (
    LogEvent,
    SnapshotTaken,
    WorkflowFailed,
    WorkflowPaused,
    WorkflowStarted,
)
from highway_engine.core.registry import Registry, WorkflowFunction, default_registry
from highway_engine.core.runs import Identity, RunInfo
from highway_engine.core.values import JsonObject
from highway_engine.core.workflows import as_program
from highway_engine.event_catalog import ENGINE_EVENTS
from highway_engine.runtimes.native.history import History
from highway_engine.runtimes.shared.execution import Execution


def replay(
    workflow: WorkflowFunction,
    events: Iterable[JsonObject],
    run_id: str = str(UUID(int=0)),
    *,
    registry: Registry = default_registry,
) -> None:
    """Raise ReplayMismatch if the workflow could not have made these events. No step is run.

    `events` are a whole log, as `Client.events` gives it. `run_id` is needed only if a step's
    input contains a part of the run's id, or has the id from somewhere other than `ctx.run_id`.
    """
    register_sub_agent(registry)
    started, *log = map(_log_event, events)
    start = started.read(WorkflowStarted)
    identity = Identity.of(start.user_id, start.context)
    run = RunInfo(run_id, "replay", start.workflow_name, identity=identity)
    by_seq = {event.seq: event for event in log}
    snapshots = [n for n, event in enumerate(log) if event.type == SnapshotTaken.type]
    has_failed = any(event.type == WorkflowFailed.type for event in log)
    begin = 0
    for end in [*snapshots, len(log)]:
        history = History.of(started, log[begin:end])
        history.messages = by_seq
        execution = Execution(
            as_program(workflow), run, started, history.snapshot, history.began_at, registry
        )
        try:
            list(history.replay(execution))
            if execution.fault and not has_failed:
                raise ReplayMismatch(str(execution.fault)) from execution.fault
        finally:
            execution.abandon()
        begin = end


def _log_event(shown: JsonObject) -> LogEvent:
    """Restore what the API leaves out: an event's name, and whether the run's owner wrote it."""
    event = LogEvent.from_api(shown)
    if (struct := ENGINE_EVENTS.get(event.type)) and (payload := event.read_if(struct)):
        event.name = payload.subject
    event.fencing_token = None if event.is_message or event.type == WorkflowPaused.type else 1
    return event
