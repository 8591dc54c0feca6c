"""Notices workflows whose code cannot go on, which Temporal would only try again in silence."""

from collections.abc import Callable

from temporalio.bridge.proto.workflow_activation import RemoveFromCache, WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

from highway_engine.core.errors import CodeError, EngineError, ReplayMismatch, WorkflowStalled

_PARKING = {kind.__name__: kind for kind in (CodeError, ReplayMismatch, WorkflowStalled)}


class WatchfulRunner(UnsandboxedWorkflowRunner):
    def __init__(self, on_stuck: Callable[[str, EngineError], None]) -> None:
        self._on_stuck = on_stuck

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = super().create_instance(det)
        activate = instance.activate

        def watched(act: WorkflowActivation) -> WorkflowActivationCompletion:
            completion = activate(act)
            if error := _trouble(act, completion):
                self._on_stuck(det.info.workflow_id, error)
            return completion

        instance.activate = watched  # type: ignore[method-assign]
        return instance


def _trouble(act: WorkflowActivation, done: WorkflowActivationCompletion) -> EngineError | None:
    if done.HasField("failed"):
        failure = done.failed.failure
        return _PARKING.get(failure.application_failure_info.type, EngineError)(failure.message)
    for job in act.jobs:
        if job.remove_from_cache.reason == RemoveFromCache.NONDETERMINISM:
            return ReplayMismatch(
                "The code no longer does what Temporal's history says that it did "
                f"({job.remove_from_cache.message[:500]}). Deploy code that matches, guarding the "
                "change with ctx.patched(), and the run goes on."
            )
    return None
