"""`activity`: compiled as a fork with one branch, which holds the call."""

from highway_engine.core.values import JsonObject
from highway_engine.definitions.compile.context import CompileContext
from highway_engine.definitions.errors import TaskFailed
from highway_engine.definitions.interpret.frame import TaskRef
from highway_engine.definitions.interpret.state import ForkState, FrameState, TaskOutcome
from highway_engine.definitions.interpret.task import Policies, TaskContext
from highway_engine.definitions.interpret.tree import Action, Node
from highway_engine.language.errors import TaskError


class ActivityAction(Action):
    has_result = False
    is_activity = True

    def __init__(self, call: Node) -> None:
        self.branches = {call.id: {call.id: call}}

    async def run(self, task: TaskContext) -> JsonObject:
        task.frame.fork(task.id, ForkState({task.id: FrameState()}), task.scope)
        return {"completion_event": f"activity_{task.id}_completed"}


def in_background(call: Node, context: CompileContext) -> Node:
    """The node that starts a call. It takes the preconditions, and the call keeps the rest."""
    context.symbols.activities.add(call.id)
    rest = call.policies
    own = Policies(rest.result_key, rest.result_names, preconditions=rest.preconditions)
    rest.preconditions = []
    for hook in rest.hooks.values():
        hook.levels_up += 1  # the call runs one block deeper than it was written

    def warn_if_unawaited() -> None:
        if not any(name in context.symbols.read for name in own.result_names):
            context.warn(
                "",
                "An activity only queues its call, so the next task starts at once. To wait, add "
                f"a wait_for_event on 'activity_{call.id}_completed'.",
            )

    context.compilation.final_checks.append(warn_if_unawaited)
    action = ActivityAction(call)
    return Node(call.id, call.field, action, own, call.rule, call.reads, call.tolerates_failure)


async def activity_result(task: TaskContext, activity: TaskRef) -> JsonObject:
    """The payload of the event `activity_<id>_completed`. A failed call fails the waiting task."""
    route = (*activity.routes[0], (activity.task_id, activity.task_id))
    branch = await task.frame.follow(activity.levels_up, route)
    outcome = branch if isinstance(branch, TaskOutcome) else await branch.outcome()
    if outcome.error:
        raise TaskFailed(outcome.error)
    if outcome.status != "completed":
        raise TaskError(f"The activity '{activity.task_id}' was {outcome.status}.")
    return {"status": "completed", "result": outcome.result}
