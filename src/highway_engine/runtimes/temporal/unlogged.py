"""Signals and cancels that Temporal's own tools sent, and that no worker has put in the log yet."""

from collections.abc import Collection

from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowHandle

from highway_engine.runtimes.temporal import wire


async def has_unlogged(workflow: WorkflowHandle[object, object], signals: Collection[str]) -> bool:
    """Whether a cancel, or perhaps a signal with one of these names, is on its way to the log."""
    writers = (wire.CANCEL, wire.SEND) if signals else (wire.CANCEL,)
    state = (await workflow.describe()).raw_description
    if any(activity.activity_type.name in writers for activity in state.pending_activities):
        return True
    if not state.HasField("pending_workflow_task"):
        return False

    is_waiting = False
    async for event in workflow.fetch_history_events():
        match event.event_type:
            case EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                is_waiting = False
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
                is_waiting = True
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
                name = event.workflow_execution_signaled_event_attributes.signal_name
                is_waiting |= name in signals
    return is_waiting
