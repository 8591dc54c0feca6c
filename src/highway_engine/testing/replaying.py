"""Checks new code against the log of a run that old code made."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from highway_engine.agents.sub_agent import register_sub_agent
from highway_engine.core.errors import ReplayMismatch
from highway_engine.core.events import SENT_TYPES, EventType, LogEvent, inbox_name
from highway_engine.core.registry import Registry, WorkflowFunction, default_registry
from highway_engine.core.runs import RunInfo
from highway_engine.core.values import JsonObject
from highway_engine.core.workflows import as_program
from highway_engine.runtimes.native.history import History
from highway_engine.runtimes.shared.execution import Execution

_SUBJECTS = {
    EventType.APPROVAL_RESOLVED: "approval_key",
    EventType.CHILD_ENDED: "run_id",
    EventType.STEP_RESOLVED: "step_id",
}


def replay(
    workflow: WorkflowFunction,
    events: Iterable[JsonObject],
    run_id: str = str(UUID(int=0)),
    *,
    registry: Registry = default_registry,
) -> None:
    """Raise ReplayMismatch if the workflow could not have made these events. No step is run.

    `events` are a whole log, as `Client.events` gives it. `run_id` matters only where a step's
    input has the id from elsewhere than `ctx.run_id`, or a part of it.
    """
    register_sub_agent(registry)
    started, *log = map(_log_event, events)
    run = RunInfo(run_id, "replay", started.payload["workflow_name"])
    by_seq = {event.seq: event for event in log}
    snapshots = [n for n, event in enumerate(log) if event.type == EventType.SNAPSHOT_TAKEN]
    has_failed = any(event.type == EventType.WORKFLOW_FAILED for event in log)
    begin = 0
    for end in [*snapshots, len(log)]:
        history = History.of(started, log[begin:end])
        history.messages = by_seq
        execution = Execution(
            as_program(workflow), run, started, history.bookmark, history.began_at, registry
        )
        try:
            list(history.replay(execution))
            if execution.fault and not has_failed:
                raise ReplayMismatch(str(execution.fault)) from execution.fault
        finally:
            execution.abandon()
        begin = end


def _log_event(shown: JsonObject) -> LogEvent:
    """The API leaves out what follows from the rest: an event's name, and who wrote it."""
    kind, payload = shown["event_type"], shown["payload"]
    name = None
    if kind in _SUBJECTS:
        name = inbox_name(kind, payload[_SUBJECTS[kind]])
    elif kind in SENT_TYPES or kind == EventType.PATCH_APPLIED:
        name = payload["name"]
    elif isinstance(payload, dict):
        name = payload.get("step_id") or payload.get("wait_id")
    event = LogEvent.of(kind, payload, name, datetime.fromisoformat(shown["timestamp"]))
    event.seq = shown["seq"]
    event.epoch = None if event.is_message or kind == EventType.WORKFLOW_PAUSED else 1
    return event
