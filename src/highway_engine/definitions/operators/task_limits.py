"""A task's `concurrency` and `rate`, which hold for that task in all runs of its workflow."""

from collections.abc import Collection
from dataclasses import dataclass

from highway_engine.core.flow import Limit, check_limit, is_key_of_run
from highway_engine.core.step_limits import Bucket, bucket_of
from highway_engine.core.values import JsonObject
from highway_engine.definitions import document
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.interpret.task import TaskContext
from highway_engine.language.expressions import Expression


@dataclass(frozen=True)
class TaskLimit:
    limit: Limit
    variable: Expression | None
    """The key's value, unless the key is one of the call's arguments, or the run's."""

    def bucket(self, task: TaskContext, arguments: JsonObject) -> Bucket | None:
        if self.variable:
            arguments = {self.limit.key or "": task.value(self.variable)}
        run = task.ctx.run
        subject = "task", run.workflow_name, task.id
        return bucket_of(self.limit, arguments, run, *subject, is_shared=False)


def compile_limits(
    spec: document.TaskOperator, arguments: Collection[str], context: CompileContext
) -> dict[str, TaskLimit]:
    """By the name of the field."""
    limits = {}
    for field, given in ("concurrency", spec.concurrency), ("rate", spec.rate):
        if given is None:
            continue
        per = None if given.per is None else context.seconds(f"{field}.per", given.per)
        key, variable = given.key, None
        if key and key not in arguments and not is_key_of_run(key):
            variable = context.template(f"{field}.key", "{{" + key + "}}")
        with context.checking(field):
            limit = Limit(given.count, per, key)
            check_limit("a task", field, limit, None)
            limits[field] = TaskLimit(limit, variable)
    return limits
