"""Holds Temporal's cache of workflows to a budget of bytes. Its SDK only counts them."""

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner
from temporalio.workflow import _Definition

from highway_engine.runtimes.shared.cache import RunCache


class MeasuringRunner(WorkflowRunner):
    def __init__(self, runner: WorkflowRunner, cache: RunCache) -> None:
        self._runner = runner
        self._cache = cache

    def prepare_workflow(self, defn: _Definition) -> None:
        self._runner.prepare_workflow(defn)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = self._runner.create_instance(det)
        activate = instance.activate

        def measured(act: WorkflowActivation) -> WorkflowActivationCompletion:
            completion = activate(act)
            if any(job.HasField("remove_from_cache") for job in act.jobs):
                self._cache.forget(act.run_id)
            elif act.is_replaying:  # evicted half way, it would never catch up
                self._cache.take(act.run_id)
            else:
                self._cache.add(act.run_id, vars(instance)["_tasks"])  # they lead to all its state
            return completion

        instance.activate = measured  # type: ignore[method-assign]
        return instance
