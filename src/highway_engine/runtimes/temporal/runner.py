"""Observes each activation of a workflow, for two things that Temporal's SDK does not do.

It reports workflows whose code cannot continue, which Temporal would retry silently for ever. And
it measures cached workflows, since the SDK limits only their number and not their bytes.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from temporalio._workflow_context import _WorkflowLogicFlag
from temporalio.bridge.proto.workflow_activation import RemoveFromCache, WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.client import WorkflowHandle
from temporalio.worker import UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

from highway_engine.core.errors import CodeError, EngineError, ReplayMismatch, WorkflowStalled
from highway_engine.runtimes.shared.cache import RunCache

_PARKING_ERRORS = {kind.__name__: kind for kind in (CodeError, ReplayMismatch, WorkflowStalled)}


class ObservingRunner(UnsandboxedWorkflowRunner):
    def __init__(self, cache: RunCache, on_stuck: Callable[[str, EngineError], None]) -> None:
        self._cache = cache
        self._on_stuck = on_stuck

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        # By default the SDK runs the workflow on a task's signals before it shows it the task's
        # other inputs, and `scheduler` needs to see them all. Histories record this flag.
        flags = {_WorkflowLogicFlag.PROCESS_WORKFLOW_ACTIVATION_JOBS_AS_SINGLE_BATCH}
        det = replace(det, default_workflow_logic_flags=det.default_workflow_logic_flags | flags)
        instance = super().create_instance(det)
        activate = instance.activate

        def observed(act: WorkflowActivation) -> WorkflowActivationCompletion:
            completion = activate(act)
            if error := _reason_to_park(act, completion):
                self._on_stuck(det.info.workflow_id, error)
            if any(job.HasField("remove_from_cache") for job in act.jobs):
                self._cache.forget(act.run_id)
            elif _is_catching_up(act) or _starts_local_activity(completion):
                # If it were evicted half way through its task, it would never get to the end.
                self._cache.take(act.run_id)
            else:
                self._cache.add(act.run_id, vars(instance)["_tasks"])  # they lead to all its state
            return completion

        instance.activate = observed  # type: ignore[method-assign]
        return instance


def _is_catching_up(act: WorkflowActivation) -> bool:
    """The SDK calls the answering of a query replay too."""
    return act.is_replaying and not any(job.HasField("query_workflow") for job in act.jobs)


def _starts_local_activity(done: WorkflowActivationCompletion) -> bool:
    return any(command.HasField("schedule_local_activity") for command in done.successful.commands)


def _reason_to_park(
    act: WorkflowActivation, done: WorkflowActivationCompletion
) -> EngineError | None:
    if done.HasField("failed"):
        failure = done.failed.failure
        return _PARKING_ERRORS.get(failure.application_failure_info.type, EngineError)(
            failure.message
        )
    for job in act.jobs:
        if job.remove_from_cache.reason == RemoveFromCache.NONDETERMINISM:
            return ReplayMismatch(
                "The code no longer does what Temporal's history says that it did "
                f"({job.remove_from_cache.message[:500]}). Deploy code that matches, guarding the "
                "change with ctx.patched(), and the run will continue."
            )
    return None


async def with_step_named(
    error: EngineError, workflow: WorkflowHandle[object, object]
) -> EngineError:
    """The SDK may give only the number of the history's event that the code does not match."""
    if found := re.search(r"HistoryEvent\(id: (\d+)", str(error)):
        async for event in workflow.fetch_history_events():
            if event.event_id == int(found[1]):
                step = event.activity_task_scheduled_event_attributes.activity_id
                if marker := event.marker_recorded_event_attributes.details.get("data"):
                    step = json.loads(marker.payloads[0].data).get("activity_id", "")
                if ":" in step:  # which the engine's other activities lack
                    return ReplayMismatch(f"{error} The history has step '{step}' at that point.")
    return error
